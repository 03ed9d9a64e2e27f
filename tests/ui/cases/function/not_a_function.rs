use steadline::transform;

#[transform]
struct Price;

fn main() {
    _ = Price;
}
