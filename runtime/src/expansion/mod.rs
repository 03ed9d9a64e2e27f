//! What the macros expand to. None of it is for people to call, and it may change in any release.

mod constants;
mod field;
mod function;
mod params;
mod probe;

use std::error::Error;

pub use constants::reader;
pub use field::{Field, wrappers};
pub use function::{Kind, given, lent, node};
pub use inventory;
pub use params::{Cloned, Exclusive, Open, Resource, Shared};
pub use probe::{Probe, Returned, failure, must_clone, must_not_be_result, probes};

pub use crate::edge::Limits;
pub use crate::node::{Body, Folding, Given, Joining, Lent, NeedsLetters, NoLetters};
pub use crate::options::Options;
pub use crate::verdict::Registration;
use crate::verdict::{Verdict, judge};

/// The error of a `#[setup]` on a function that has no error type of its own.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A source's outlet, which its lane holds for as long as it runs.
pub fn outlet<T>(held: &mut Option<T>) -> &mut T {
    held.as_mut().expect("a source has its output")
}

/// The verdict of a variant that has none of its own.
pub fn classify(wrapped: &(dyn Error + 'static)) -> Option<Verdict> {
    judge(wrapped, None, || None)
}
