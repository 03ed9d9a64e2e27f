use std::io;

use steadline::edge;

#[edge(retries = 5)]
async fn fetch(page: u32) -> io::Result<u32> {
    Ok(page)
}

pub async fn the_function_still_exists() -> u32 {
    fetch(1).await.unwrap_err().attempts()
}

fn main() {}
