use std::sync::Arc;

use steadline::transform;

#[transform]
fn convert(cents: &u32, rate: &u32) -> u32 {
    cents * rate
}

fn main() {
    let rate = Arc::new(2_u32);
    _ = convert(&rate);
}
