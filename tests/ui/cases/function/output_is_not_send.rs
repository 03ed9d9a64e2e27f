use std::rc::Rc;

use steadline::transform;

#[transform]
fn share(text: &str) -> Rc<str> {
    text.into()
}

fn main() {}
