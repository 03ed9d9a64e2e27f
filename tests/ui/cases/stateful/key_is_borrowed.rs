use steadline::{Pipeline, aggregate};

#[aggregate]
fn total(sale: &(String, u32), sum: &mut u32) {
    *sum += sale.1;
}

fn main() {
    _ = Pipeline::iter([(String::new(), 1)]).aggregate(|sale| &sale.0, total());
}
