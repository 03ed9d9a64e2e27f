use steadline::join;

#[join]
fn pair(left: &u32, right: u32) -> u32 {
    left + right
}

fn main() {}
