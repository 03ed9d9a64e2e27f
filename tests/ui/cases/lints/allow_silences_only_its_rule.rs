#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform(max_failures = 10, allow(blocking_call))]
async fn load(path: &str) -> io::Result<String> {
    std::fs::read_to_string(path)
}

fn main() {}
