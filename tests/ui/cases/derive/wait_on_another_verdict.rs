use std::time::Duration;

use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    #[classify(transient = 0)]
    Busy(Duration),
}

fn main() {}
