use std::io;

use steadline::transform;

#[transform(colour = "blue")]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
