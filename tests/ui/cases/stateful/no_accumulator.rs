use steadline::aggregate;

#[aggregate]
fn total(number: &u32) {
    println!("{number}");
}

fn main() {}
