#![deny(deprecated)]

use steadline::transform;

#[transform]
fn total(amount: &u32, mut sum: u32) -> u32 {
    sum += amount;
    sum
}

fn main() {}
