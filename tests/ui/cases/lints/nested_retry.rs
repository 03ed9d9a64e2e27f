#![deny(deprecated)]

use std::io;
use std::time::Duration;

use steadline::transform;

#[transform]
async fn price(order: &u32) -> io::Result<u32> {
    for _ in 0..5 {
        if let Ok(price) = quote(order).await {
            return Ok(price);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    quote(order).await
}

async fn quote(order: &u32) -> io::Result<u32> {
    Ok(*order)
}

fn main() {}
