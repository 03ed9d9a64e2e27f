use steadline::{Pipeline, aggregate};

#[aggregate]
fn total(number: &u32, sum: &mut u32) {
    *sum += number;
}

fn main() {
    _ = Pipeline::iter(["a"]).aggregate(|text| text.len(), total());
}
