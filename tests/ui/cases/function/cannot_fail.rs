use steadline::transform;

#[transform(item_retry = 5)]
fn length(text: &str) -> usize {
    text.len()
}

fn main() {}
