use steadline::{Pipeline, sink};

#[sink]
fn print(text: &str) {
    println!("{text}");
}

fn main() {
    _ = Pipeline::iter(["a"]).to(print()).discard();
}
