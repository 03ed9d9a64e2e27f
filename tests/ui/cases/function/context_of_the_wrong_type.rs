use steadline::transform;

#[transform]
fn add(item: &u32, #[context] offset: &u32) -> u32 {
    item + offset
}

fn main() {}
