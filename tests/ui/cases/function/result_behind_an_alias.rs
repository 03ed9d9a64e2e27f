use std::io;

use steadline::transform;

type Attempt<T> = Result<T, io::Error>;

#[transform]
fn length(text: &str) -> Attempt<usize> {
    Ok(text.len())
}

fn main() {}
