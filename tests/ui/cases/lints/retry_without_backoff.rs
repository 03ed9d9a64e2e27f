#![deny(deprecated)]

use std::io;

use steadline::transform;

#[transform(item_retry(retries = 5, backoff = none))]
async fn price(order: &u32) -> io::Result<u32> {
    quote(order).await
}

async fn quote(order: &u32) -> io::Result<u32> {
    Ok(*order)
}

fn main() {}
