use std::io;

use steadline::{Pipeline, transform};

#[transform(on_item_failure = dead_letter)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
