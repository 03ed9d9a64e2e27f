use std::io;

use steadline::sink;

#[sink(batch = 500)]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {}
