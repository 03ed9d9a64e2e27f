use steadline::{Pipeline, transform};

struct Offset(u32);

impl Offset {
    #[transform]
    fn add(self, item: &u32) -> u32 {
        self.0 + item
    }
}

fn main() {
    _ = Pipeline::iter([1]).then(Offset(1).add());
}
