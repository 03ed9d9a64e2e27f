use steadline::transform;

pub struct Sale {
    pub shop: String,
}

#[transform(concurrency = 8, order_by = sale.shop)]
async fn apply(sale: &Sale) -> usize {
    sale.shop.len()
}

fn main() {}
