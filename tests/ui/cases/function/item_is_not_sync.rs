use std::cell::Cell;

use steadline::transform;

#[transform]
async fn read(cell: &Cell<u32>) -> u32 {
    cell.get()
}

fn main() {}
