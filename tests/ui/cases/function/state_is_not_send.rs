use std::rc::Rc;

use steadline::transform;

#[transform]
async fn add(item: &u32, offset: Rc<u32>) -> u32 {
    item + *offset
}

fn main() {}
