use std::io;

use steadline::transform;

type Fallible<T> = Result<T, io::Error>;

#[transform]
fn length(text: &str) -> Fallible<usize> {
    Ok(text.len())
}

fn main() {}
