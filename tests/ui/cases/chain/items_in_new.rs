use steadline::{Pipeline};

fn main() {
    _ = Pipeline::new(["a"]).discard();
}
