use std::io;

use steadline::transform;

#[transform(item_retry(retries = 5, backoff = exponential("10s", max = "1s")))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
