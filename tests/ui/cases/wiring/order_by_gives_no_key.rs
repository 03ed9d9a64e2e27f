use steadline::transform;

fn price(order: &(u32, f64)) -> f64 {
    order.1
}

#[transform(concurrency = 8, order_by = price)]
async fn apply(order: &(u32, f64)) -> u32 {
    order.0
}

fn main() {}
