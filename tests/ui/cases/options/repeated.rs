use std::io;

use steadline::transform;

#[transform(timeout = "2s", concurrency = 8, timeout = "5s")]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
