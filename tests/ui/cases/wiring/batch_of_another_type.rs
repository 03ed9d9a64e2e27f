use steadline::{Pipeline, sink};

#[sink(batch = 500)]
fn store(rows: &[u32]) {
    println!("{rows:?}");
}

fn main() {
    _ = Pipeline::iter(["a"]).to(store());
}
