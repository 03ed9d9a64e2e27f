#![allow(unused_variables)]

use steadline::{Output, source};

#[source]
async fn numbers(#[output] out: &mut Output<u32>) {}

fn main() {}
