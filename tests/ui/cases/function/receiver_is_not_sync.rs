use std::cell::Cell;

use steadline::transform;

struct Total(Cell<u32>);

impl Total {
    #[transform]
    async fn running(&self, item: &u32) -> u32 {
        self.0.replace(self.0.get() + item)
    }
}

fn main() {}
