use std::io;

use steadline::edge;

struct Order(u32);

#[edge(idempotent = false)]
async fn place(order: Order) -> io::Result<u32> {
    Ok(order.0)
}

fn main() {}
