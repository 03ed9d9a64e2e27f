use std::io;

use steadline::transform;

#[transform(concurrency = LANES)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
