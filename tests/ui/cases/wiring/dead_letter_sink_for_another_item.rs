use std::io;

use steadline::{DeadLetter, Pipeline, sink, transform};

#[transform(on_item_failure = dead_letter)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

#[sink]
fn review(letter: DeadLetter<u32>) {
    println!("{}", letter.item);
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length().dead_letters(review()));
}
