#![deny(deprecated)]

use std::io;

use steadline::{Output, source};

#[source]
async fn orders(#[output] out: &mut Output<u32>) -> io::Result<()> {
    while let Ok(Some(order)) = next_order().await {
        out.send(order).await?;
    }
    Ok(())
}

async fn next_order() -> io::Result<Option<u32>> {
    Ok(None)
}

fn main() {}
