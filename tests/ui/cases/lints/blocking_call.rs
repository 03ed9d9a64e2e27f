#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform]
async fn load(path: &str) -> io::Result<String> {
    std::fs::read_to_string(path)
}

fn main() {}
