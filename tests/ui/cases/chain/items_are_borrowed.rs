use steadline::{Pipeline};

fn main() {
    let words = vec![String::new()];
    _ = Pipeline::iter(&words);
}
