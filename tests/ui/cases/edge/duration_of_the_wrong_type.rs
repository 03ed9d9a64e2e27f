use std::io;

use steadline::edge;

const DEADLINE: u64 = 60;

#[edge(idempotent = true, deadline = DEADLINE)]
async fn fetch(page: u32) -> io::Result<u32> {
    Ok(page)
}

fn main() {}
