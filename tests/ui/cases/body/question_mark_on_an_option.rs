use std::io::Error;

use steadline::transform;

async fn find(id: u32) -> Option<u32> {
    id.checked_sub(1)
}

#[transform]
async fn price(id: &u32) -> Result<u32, Error> {
    Ok(find(*id).await? + 1)
}

fn main() {}
