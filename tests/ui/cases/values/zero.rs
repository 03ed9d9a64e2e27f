use std::io;

use steadline::{Pipeline, transform};

#[transform(concurrency = 0)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
