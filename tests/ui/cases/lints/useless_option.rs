#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform(max_failures = 10)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
