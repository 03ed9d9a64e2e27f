#[steadline::edge(retries = 5)]
async fn refund(cents: u32) -> std::io::Result<u32> {
    Ok(cents)
}

fn main() {}
