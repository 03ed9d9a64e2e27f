use std::io;

use steadline::transform;

#[transform(concurrency = auto)]
async fn length(text: &str, total: &mut usize) -> io::Result<usize> {
    *total += text.len();
    Ok(text.len())
}

fn main() {}
