use steadline::transform;

#[transform]
fn trim(text: &str) -> &str {
    text.trim()
}

fn main() {}
