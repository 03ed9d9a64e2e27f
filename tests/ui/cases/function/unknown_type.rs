use steadline::transform;

#[transform]
fn price(order: &Order) -> u32 {
    order.total
}

fn main() {}
