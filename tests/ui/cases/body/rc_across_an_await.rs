use std::rc::Rc;

use steadline::{Pipeline, transform};

#[transform]
async fn length(text: &str) -> usize {
    let shared: Rc<str> = text.into();
    std::future::ready(()).await;
    shared.len()
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
