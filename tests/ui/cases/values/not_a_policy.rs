use std::io;

use steadline::transform;

struct Patient;

#[transform(policy = Patient)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
