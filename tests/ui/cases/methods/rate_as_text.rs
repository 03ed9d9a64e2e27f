use steadline::{transform};

#[transform]
fn length(text: &str) -> usize {
    text.len()
}

fn main() {
    _ = length().rate_limit("5/s");
}
