use steadline::Classify;

#[derive(Debug, thiserror::Error, Classify)]
#[error("the call failed")]
enum ApiError {
    #[classify(transiant)]
    Busy,
}

fn main() {}
