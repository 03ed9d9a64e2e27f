use steadline::transform;

#[transform]
fn show(item: &impl std::fmt::Display) -> String {
    item.to_string()
}

fn main() {}
