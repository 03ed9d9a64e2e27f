use std::io;

use steadline::{edge, sink};

#[edge(idempotent = true)]
async fn put(text: &str) -> io::Result<()> {
    text.parse().map(|_: u8| ()).map_err(io::Error::other)
}

#[sink]
async fn store(text: &str) -> io::Result<()> {
    put(text).await
}

fn main() {}
