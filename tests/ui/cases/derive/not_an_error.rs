use steadline::Classify;

#[derive(Debug, Classify)]
enum ApiError {
    #[classify(transient)]
    Busy,
}

fn main() {}
