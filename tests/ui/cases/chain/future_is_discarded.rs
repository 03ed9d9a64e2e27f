use steadline::{Pipeline};

fn main() {
    _ = Pipeline::iter(["a"]).map(|text| async move { text.len() }).discard();
}
