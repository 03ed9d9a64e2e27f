use std::io;

use steadline::{Pipeline, transform};

struct Order(u32);

#[transform]
async fn price(order: Order) -> io::Result<u32> {
    Ok(order.0)
}

fn main() {
    _ = Pipeline::iter([Order(1)]).then(price());
}
