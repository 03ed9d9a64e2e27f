use steadline::{Pipeline, transform};

#[transform]
fn next(_: &str, count: &std::cell::Cell<u32>) -> u32 {
    count.replace(count.get() + 1)
}

fn main() {
    _ = Pipeline::iter(["a"]).then(next(std::cell::Cell::new(0))).discard();
}
