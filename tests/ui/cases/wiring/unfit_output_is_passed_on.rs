use steadline::{Pipeline, transform};

#[transform]
fn share(text: &str) -> std::rc::Rc<str> {
    text.into()
}

fn main() {
    _ = Pipeline::iter(["a"]).then(share()).map(|text| text.len()).discard();
}
