use std::io;

use steadline::{Verdict, transform};

fn classify(_: &std::fmt::Error) -> Option<Verdict> {
    None
}

#[transform(classifier = classify)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
