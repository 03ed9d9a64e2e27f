use std::io;

use steadline::{Pipeline, sink, transform};

#[transform]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

#[sink]
async fn store(row: &u32) -> io::Result<()> {
    println!("{row}");
    Ok(())
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length()).to(store());
}
