#![deny(deprecated)]

use steadline::transform;

#[derive(Debug, thiserror::Error)]
enum TillError {
    #[error("busy")]
    Busy,
}

#[transform(item_retry = 2)]
fn pay(_: &u32) -> Result<(), TillError> {
    Err(TillError::Busy)
}

fn main() {}
