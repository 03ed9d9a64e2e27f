use std::io;

use steadline::transform;

#[transform(circuit_breaker(open_for = "10m", when_open = pause))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
