use std::io;

use steadline::{ReadPolicy, edge};

struct Shop {
    reads: ReadPolicy,
}

impl Shop {
    #[edge(idempotent = false, using = self.reads)]
    async fn place(&self, order: u32) -> io::Result<u32> {
        Ok(order)
    }
}

fn main() {}
