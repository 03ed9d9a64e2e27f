use steadline::{Pipeline, transform};

#[transform]
fn length(text: &str) -> Result<usize, String> {
    Ok(text.len())
}

fn main() {
    _ = Pipeline::iter(["a"]).then(length());
}
