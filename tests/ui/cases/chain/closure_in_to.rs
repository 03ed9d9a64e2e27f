use steadline::{Pipeline};

fn main() {
    _ = Pipeline::iter(["a"]).to(|text: &str| println!("{text}")).run();
}
