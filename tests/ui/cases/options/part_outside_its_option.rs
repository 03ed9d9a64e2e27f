use std::io;

use steadline::transform;

#[transform(jitter = equal)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
