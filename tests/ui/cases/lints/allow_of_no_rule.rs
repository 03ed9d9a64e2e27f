#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform(allow(blocking_calls))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
