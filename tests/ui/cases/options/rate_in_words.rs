#[steadline::transform(rate_limit = "100 per minute")]
async fn price(order: &u32) -> u32 {
    order * 2
}

fn main() {}
