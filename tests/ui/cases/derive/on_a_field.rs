use std::io;

use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    Io(#[classify(transient)] io::Error),
}

fn main() {}
