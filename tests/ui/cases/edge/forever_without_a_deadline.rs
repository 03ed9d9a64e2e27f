use std::io;

use steadline::edge;

#[edge(idempotent = true, retries = forever)]
async fn fetch(page: u32) -> io::Result<u32> {
    Ok(page)
}

fn main() {}
