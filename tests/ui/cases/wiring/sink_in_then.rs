use std::io;

use steadline::{Pipeline, sink};

#[sink]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {
    _ = Pipeline::iter([1_u32]).then(store()).run();
}
