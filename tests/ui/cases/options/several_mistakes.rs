use std::io;

use steadline::transform;

#[transform(retries = 5, timeout = 30, concurrency = 0, on_item_failure = ignore)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
