use std::io;

use steadline::{Pipeline, sink, transform};

#[transform(on_item_failure = dead_letter)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

#[sink]
fn review(text: String) {
    println!("{text}");
}

fn main() {
    _ = Pipeline::iter([String::new()]).then(length().dead_letters(review()));
}
