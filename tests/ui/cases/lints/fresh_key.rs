#![deny(deprecated)]

use std::io;
use std::time::SystemTime;

use steadline::transform;

#[transform]
async fn pay(order: &u32) -> io::Result<u32> {
    let idempotency_key = SystemTime::now();
    charge(*order, idempotency_key).await
}

async fn charge(order: u32, _key: SystemTime) -> io::Result<u32> {
    Ok(order)
}

fn main() {}
