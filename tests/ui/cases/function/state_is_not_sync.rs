use std::cell::Cell;

use steadline::transform;

#[transform]
async fn running(item: &u32, total: &Cell<u32>) -> u32 {
    total.replace(total.get() + item)
}

fn main() {}
