use std::io;

use steadline::transform;

#[transform(concurrency = 32, window = 8)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
