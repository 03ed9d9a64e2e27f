use steadline::{Pipeline, aggregate};

#[aggregate]
fn count(_: &f64, count: &mut u32) {
    *count += 1;
}

fn main() {
    _ = Pipeline::iter([1.5_f64]).aggregate(|price| *price, count());
}
