use steadline::Classify;

#[derive(Classify)]
union Code {
    number: u32,
}

fn main() {}
