use std::io;

use steadline::transform;

#[transform(timeout = "2s")]
fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
