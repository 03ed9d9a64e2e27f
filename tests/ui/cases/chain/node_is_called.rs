use steadline::transform;

#[transform]
async fn length(text: &str) -> usize {
    text.len()
}

#[transform]
async fn is_long(text: &str) -> bool {
    length(text).await > 80
}

fn main() {
    _ = length();
}
