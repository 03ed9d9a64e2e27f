use std::io;

use steadline::transform;

#[transform(concurrency = auto(64))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
