use steadline::transform;

struct Shop;

impl Shop {
    #[transform]
    fn price(&self, item: &u32) -> u32 {
        *item
    }

    fn run(&self) {
        _ = self.price();
    }
}

fn main() {
    Shop.run();
}
