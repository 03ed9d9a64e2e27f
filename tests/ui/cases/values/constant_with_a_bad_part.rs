use std::io;
use std::time::Duration;

use steadline::{Backoff, ItemRetry, transform};

const RETRY: ItemRetry =
    ItemRetry::new(5).backoff(Backoff::exponential(Duration::from_secs(1)).factor(0.5));

#[transform(item_retry = RETRY)]
async fn length(text: &str) -> io::Result<usize> {
    Ok(text.len())
}

fn main() {}
