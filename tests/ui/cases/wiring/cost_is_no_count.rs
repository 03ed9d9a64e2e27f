use steadline::transform;

#[transform(cost = str::len)]
async fn ask(prompt: &str) -> usize {
    prompt.len()
}

fn main() {}
