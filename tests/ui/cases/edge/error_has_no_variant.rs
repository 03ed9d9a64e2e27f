use steadline::{edge, sink};

#[derive(Debug, thiserror::Error)]
#[error("the till is down")]
struct ShopError;

#[edge(idempotent = true)]
async fn put(cents: u32) -> Result<(), ShopError> {
    u8::try_from(cents).map(drop).map_err(|_| ShopError)
}

#[sink]
async fn store(cents: &u32) -> Result<(), ShopError> {
    put(*cents).await?;
    Ok(())
}

fn main() {}
