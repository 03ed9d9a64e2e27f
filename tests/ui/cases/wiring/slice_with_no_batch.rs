use steadline::{Pipeline, sink};

#[sink]
fn store(rows: &[u32]) {
    println!("{rows:?}");
}

fn main() {
    _ = Pipeline::iter([1_u32]).to(store());
}
