#![deny(deprecated)]

use steadline::{Closed, Output, source};

struct Message(u32);

impl Message {
    async fn ack(&self) {}
}

#[source]
async fn orders(#[output] out: &mut Output<u32>) -> Result<(), Closed> {
    while let Some(message) = next_message().await {
        out.send(message.0).await?;
        message.ack().await;
    }
    Ok(())
}

async fn next_message() -> Option<Message> {
    None
}

fn main() {}
