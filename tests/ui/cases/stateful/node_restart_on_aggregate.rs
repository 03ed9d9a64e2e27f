use steadline::aggregate;

#[aggregate(node_restart = 3)]
fn total(text: &str, sum: &mut u32) -> Result<(), std::num::ParseIntError> {
    *sum += text.parse::<u32>()?;
    Ok(())
}

fn main() {}
