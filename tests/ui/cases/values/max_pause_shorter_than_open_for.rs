use std::io;

use steadline::transform;

#[transform(circuit_breaker(open_for = "1m", when_open = pause, max_pause = "10s"))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
