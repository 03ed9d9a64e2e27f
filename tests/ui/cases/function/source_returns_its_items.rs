use steadline::{Pipeline, source};

#[source]
fn words() -> Vec<String> {
    Vec::new()
}

fn main() {
    _ = Pipeline::new(words());
}
