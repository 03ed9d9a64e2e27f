use steadline::transform;

#[transform]
async fn apply(sale: &(String, u32)) -> u32 {
    sale.1
}

fn main() {
    _ = apply().order_by("shop");
}
