use steadline::aggregate;

#[aggregate(count = 0)]
fn total(number: &u32, sum: &mut u32) {
    *sum += number;
}

fn main() {}
