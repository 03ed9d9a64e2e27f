use std::io;

use steadline::sink;

#[sink]
fn store(row: &u32, #[setup] total: &mut u32) -> io::Result<()> {
    *total += row;
    Ok(())
}

fn main() {
    _ = store(|| async { "0".parse::<u32>() });
}
