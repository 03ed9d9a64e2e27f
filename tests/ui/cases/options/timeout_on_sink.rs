use std::io;

use steadline::sink;

#[sink(timeout = "2s")]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {}
