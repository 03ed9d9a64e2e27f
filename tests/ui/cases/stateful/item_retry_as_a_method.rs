use steadline::aggregate;

#[aggregate]
fn total(number: &u32, sum: &mut u32) {
    *sum += number;
}

fn main() {
    _ = total().item_retry(3);
}
