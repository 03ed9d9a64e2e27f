use std::io;

use steadline::transform;

const TIMEOUT: u64 = 30;

#[transform(timeout = TIMEOUT)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
