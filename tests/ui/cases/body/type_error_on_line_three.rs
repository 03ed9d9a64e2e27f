use std::io;

use steadline::{Pipeline, transform};

#[transform]
async fn length(text: &str) -> io::Result<usize> {
    let trimmed = text.trim();
    let length = trimmed.len();
    let wrong: bool = length;
    Ok(length + usize::from(wrong))
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
