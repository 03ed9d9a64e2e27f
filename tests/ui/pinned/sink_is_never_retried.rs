#[steadline::sink(item_retry = 3)]
fn charge(cents: &u32) -> std::io::Result<()> {
    println!("{cents}");
    Ok(())
}

fn main() {}
