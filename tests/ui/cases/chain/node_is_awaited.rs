use steadline::{transform};

#[transform]
fn length(text: &str) -> usize {
    text.len()
}

async fn measure() {
    _ = length().await;
}

fn main() {
    _ = measure();
}
