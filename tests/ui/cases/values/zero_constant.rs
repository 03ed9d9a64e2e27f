use std::io;
use std::time::Duration;

use steadline::transform;

const TIMEOUT: Duration = Duration::ZERO;

#[transform(timeout = TIMEOUT)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
