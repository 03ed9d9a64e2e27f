use steadline::transform;

#[transform]
fn label(item: &u32, prefix: &str, offset: &u32) -> String {
    format!("{prefix}{}", item + offset)
}

fn main() {
    _ = label(1_u32, String::new());
}
