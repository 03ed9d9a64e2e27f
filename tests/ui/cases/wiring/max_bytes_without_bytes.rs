use steadline::transform;

#[transform(max_bytes = 1000)]
async fn ask(prompt: &str) -> usize {
    prompt.len()
}

fn main() {}
