use std::io;

use steadline::{Pipeline, transform};

#[transform]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {
    _ = Pipeline::new(length());
}
