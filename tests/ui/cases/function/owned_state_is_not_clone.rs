use steadline::transform;

struct Rates(u32);

#[transform]
fn price(order: &u32, rates: Rates) -> u32 {
    order * rates.0
}

fn main() {
    _ = price(Rates(2));
}
