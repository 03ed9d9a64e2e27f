use std::io;

use steadline::transform;

mod config {
    pub const RETRIES: &str = "5";
}

#[transform(item_retry = config::RETRIES)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
