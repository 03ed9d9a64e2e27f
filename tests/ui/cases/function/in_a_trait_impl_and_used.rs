use steadline::{Pipeline, transform};

trait Rates {
    async fn price(&self, order: &u32) -> u32;
}

struct Fixed;

impl Rates for Fixed {
    #[transform]
    async fn price(&self, order: &u32) -> u32 {
        order * 2
    }
}

fn main() {
    let _ = Pipeline::iter([1]).then(Fixed.price());
}
