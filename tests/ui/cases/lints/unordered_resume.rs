#![deny(deprecated)]

use steadline::{Closed, Output, source};

// The real one needs the feature `checkpoint`.
struct Positioned<'a>(&'a mut Output<u32>);

impl Positioned<'_> {
    fn resume_after(&self) -> Option<u32> {
        None
    }

    async fn send(&mut self, item: u32, _position: u32) -> Result<(), Closed> {
        self.0.send(item).await
    }
}

#[source]
async fn orders(#[output] out: &mut Output<u32>) -> Result<(), Closed> {
    let mut out = Positioned(out);
    for id in query("SELECT id FROM orders WHERE id > $1", out.resume_after()).await {
        out.send(id, id).await?;
    }
    Ok(())
}

async fn query(_: &str, _: Option<u32>) -> Vec<u32> {
    Vec::new()
}

fn main() {}
