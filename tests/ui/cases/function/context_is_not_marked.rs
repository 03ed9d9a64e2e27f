use steadline::{Context, Pipeline, transform};

#[transform]
fn place(_: &str, cx: &Context) -> u64 {
    cx.index()
}

fn main() {
    _ = Pipeline::iter(["a"]).then(place());
}
