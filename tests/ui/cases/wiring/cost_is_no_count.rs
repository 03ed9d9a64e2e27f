use steadline::transform;

#[transform(cost = |it| it.len() as f64 / 4.0)]
async fn ask(prompt: &str) -> usize {
    prompt.len()
}

fn main() {}
