use steadline::{Pipeline};

fn main() {
    _ = Pipeline::iter(["a"]).then(|text: &str| text.len());
}
