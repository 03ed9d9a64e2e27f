use std::rc::Rc;

use steadline::transform;

#[transform]
fn length(text: Rc<str>) -> usize {
    text.len()
}

fn main() {}
