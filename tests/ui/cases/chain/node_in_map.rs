use steadline::{Pipeline, transform};

#[transform]
fn double(count: u32) -> u32 {
    count * 2
}

fn main() {
    _ = Pipeline::iter([1_u32]).map(double);
}
