use std::io;

use steadline::transform;

#[transform(timeout = "30")]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
