use std::io;

use steadline::{Pipeline, transform};

#[transform]
async fn length(text: &str) -> io::Result<usize> {
    let trimmed = text.;
    Ok(trimmed.len())
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
