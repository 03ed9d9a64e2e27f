use steadline::join;

#[join(item_retry = 3)]
fn pair(left: &str, right: &u32) -> Result<u32, std::num::ParseIntError> {
    Ok(left.parse::<u32>()? + right)
}

fn main() {}
