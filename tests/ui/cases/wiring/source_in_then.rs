use std::io;

use steadline::{Output, Pipeline, sink, source};

#[source]
async fn numbers(#[output] out: &mut Output<u32>) -> io::Result<()> {
    Ok(out.send(1).await?)
}

#[sink]
fn show(number: u32) {
    println!("{number}");
}

fn main() {
    _ = Pipeline::iter([1_u32]).then(numbers()).to(show());
}
