#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform(ordered = false)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
