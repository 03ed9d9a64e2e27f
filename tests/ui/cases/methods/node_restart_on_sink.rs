use std::io;

use steadline::sink;

#[sink]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {
    _ = store().node_restart(3);
}
