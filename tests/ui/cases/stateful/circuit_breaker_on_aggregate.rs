use steadline::aggregate;

#[aggregate(circuit_breaker)]
fn total(text: &str, sum: &mut u32) -> Result<(), std::num::ParseIntError> {
    *sum += text.parse::<u32>()?;
    Ok(())
}

fn main() {}
