use std::time::Duration;

use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    #[classify(throttled = retry_after)]
    Busy { wait: Duration },
}

fn main() {}
