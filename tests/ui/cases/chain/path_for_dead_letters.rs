use steadline::{Pipeline, transform};

#[transform]
fn length(text: &str) -> usize {
    text.len()
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length().dead_letters("failed.jsonl"));
}
