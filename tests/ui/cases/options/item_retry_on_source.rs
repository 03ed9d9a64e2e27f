use std::io;

use steadline::{Output, Pipeline, source};

#[source(item_retry = 3)]
async fn numbers(#[output] out: &mut Output<u32>) -> io::Result<()> {
    Ok(out.send(1).await?)
}

fn main() {
    _ = Pipeline::new(numbers()).map(|number| number + 1);
}
