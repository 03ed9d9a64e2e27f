use std::io;

use steadline::transform;

#[transform(on_item_failure = skip, max_failures(share = 5, after = 1000))]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
