use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    #[classify(throttled = "5s")]
    Busy,
}

fn main() {}
