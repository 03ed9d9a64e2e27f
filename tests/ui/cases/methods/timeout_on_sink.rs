use std::io;
use std::time::Duration;

use steadline::sink;

#[sink]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {
    _ = store().timeout(Duration::from_secs(2));
}
