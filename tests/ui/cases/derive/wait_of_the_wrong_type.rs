use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    #[classify(throttled = seconds)]
    Busy { seconds: u64 },
}

fn main() {}
