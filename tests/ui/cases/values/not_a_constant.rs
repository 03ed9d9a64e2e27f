use std::io;

use steadline::transform;

fn cores() -> usize {
    8
}

#[transform(concurrency = cores())]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
