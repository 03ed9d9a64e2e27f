use steadline::transform;

#[transform(concurrency = 8, order_by = |it| it.0, ordered = true)]
async fn apply(order: &(u32, f64)) -> u32 {
    order.0
}

fn main() {}
