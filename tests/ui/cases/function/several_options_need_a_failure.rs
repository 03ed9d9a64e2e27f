use steadline::{transform};

#[transform(item_retry = 2, circuit_breaker)]
fn length(text: &str) -> usize {
    text.len()
}

fn main() {}
