use std::io;

use steadline::transform;

#[transform(max_retries = 5)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
