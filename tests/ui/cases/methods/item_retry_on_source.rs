use std::io;

use steadline::{Output, source};

#[source]
async fn numbers(#[output] out: &mut Output<u32>) -> io::Result<()> {
    Ok(out.send(1).await?)
}

fn main() {
    _ = numbers().item_retry(3);
}
