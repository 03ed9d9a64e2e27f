use steadline::{Pipeline, transform};

struct Prefix(&'static str);

#[transform]
fn label(prefix: &Prefix, text: &str) -> String {
    [prefix.0, text].concat()
}

fn main() {
    _ = Pipeline::iter(["a"]).then(label(Prefix("#")).name("labels")).discard();
}
