use steadline::{Pipeline};

fn main() {
    _ = Pipeline::iter(["a"]).map(str::parse::<u8>).discard();
}
