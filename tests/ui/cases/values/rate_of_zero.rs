use std::io;

use steadline::transform;

#[transform(rate_limit = "0/s")]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
