use std::io;

use steadline::transform;

#[transform(concurrency = auto(max = 0))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
