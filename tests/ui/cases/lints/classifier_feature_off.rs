#![deny(deprecated)]

use steadline::transform;

mod sqlx {
    pub type Result<T> = std::io::Result<T>;
}

#[transform]
async fn lookup(id: &u32) -> sqlx::Result<u32> {
    Ok(*id)
}

fn main() {}
