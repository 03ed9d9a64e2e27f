use std::io;

use steadline::sink;

#[sink]
fn store(row: &u32, #[setup] rows: &mut Vec<u32>) -> io::Result<()> {
    rows.push(*row);
    Ok(())
}

fn main() {
    _ = store(Vec::<u32>::new());
}
