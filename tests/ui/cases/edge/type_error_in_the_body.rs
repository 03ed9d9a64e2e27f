use std::io;

use steadline::edge;

#[edge(idempotent = true)]
async fn fetch(page: u32) -> io::Result<u32> {
    let next: String = page + 1;
    Ok(next.len() as u32)
}

fn main() {}
