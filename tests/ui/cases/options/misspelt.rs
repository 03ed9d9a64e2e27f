use std::io;

use steadline::{Pipeline, transform};

#[transform(concurency = 8)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {
    _ = Pipeline::iter(["a"])
        .then(length().item_retry(2))
        .map(|length| length + 1);
}
