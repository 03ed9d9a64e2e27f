use steadline::transform;

#[transform]
fn add(item: &u32, offset: &u32) -> u32 {
    item + offset
}

fn main() {
    let offset = 1;
    _ = add(&offset);
}
