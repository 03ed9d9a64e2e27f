use steadline::{Pipeline, transform};

#[transform]
fn double(item: &u32) -> u32 {
    item * 2
}

fn main() {
    _ = Pipeline::iter([1_u32]).aggregate(|item| *item, double());
}
