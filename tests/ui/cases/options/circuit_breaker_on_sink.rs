use std::io;

use steadline::sink;

#[sink(circuit_breaker(failures = 3))]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {}
