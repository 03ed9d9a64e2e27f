use std::io;

use steadline::{CircuitBreaker, sink};

#[sink]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {
    _ = store().circuit_breaker(CircuitBreaker::DEFAULT);
}
