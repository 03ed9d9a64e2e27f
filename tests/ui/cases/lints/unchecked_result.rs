#![deny(deprecated)]

use std::io;

use steadline::sink;
use tokio::task::JoinSet;

#[sink(batch = 10)]
async fn store(orders: &[u32]) {
    let mut writes = JoinSet::new();
    for order in orders {
        writes.spawn(save(*order));
    }
    writes.join_all().await;
}

async fn save(_order: u32) -> io::Result<()> {
    Ok(())
}

fn main() {}
