use std::io;
use std::time::Duration;

use steadline::edge;

const TIMEOUT: Duration = Duration::ZERO;

#[edge(idempotent = true, timeout = TIMEOUT)]
async fn fetch(page: u32) -> io::Result<u32> {
    Ok(page)
}

fn main() {}
