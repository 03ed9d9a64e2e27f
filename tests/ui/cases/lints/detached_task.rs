#![deny(deprecated)]

use steadline::sink;

#[sink]
async fn notify(order: u32) {
    tokio::spawn(async move { println!("{order}") });
}

fn main() {}
