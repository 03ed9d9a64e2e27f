use steadline::{Pipeline, sink};

#[sink]
fn show(count: &u32) {
    println!("{count}");
}

fn main() {
    _ = Pipeline::iter([1_u32]).map(async |count| count * 2).to(show());
}
