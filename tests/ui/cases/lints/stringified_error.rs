#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform]
async fn load(path: &str) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    Ok(read(path)
        .await
        .map_err(|error| format!("cannot load: {error}"))?)
}

async fn read(path: &str) -> io::Result<String> {
    Ok(path.to_owned())
}

fn main() {}
