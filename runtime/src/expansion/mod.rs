//! What the macros expand to. None of it is for people to call, and it may change in any release.

mod constants;
mod derive;
mod edge;
mod field;
mod function;
mod params;
mod probe;

use std::error::Error;

pub use constants::{check, reader};
pub use derive::{Registration, classify, register, wait};
pub use edge::{check_edge, clone_for_attempt};
pub use field::Field;
pub use function::{Kind, given, lent, node};
pub use inventory;
pub use params::{Exclusive, Open, Resource, Shared, cloned};
pub use probe::{Probe, Returned, failure, must_clone, must_not_be_result, no_classifier};

pub use crate::edge::Limits;
pub use crate::node::{Body, Folding, Given, Joining, Lent, NeedsLetters, NoLetters};
pub use crate::options::Options;
use crate::policy::Policy;

/// What an editor offers inside an attribute.
#[allow(missing_docs, non_upper_case_globals)]
pub mod names {
    steadline_macros::option_names!();
}

/// Compiles if `policy` is one.
pub fn policy<P: Policy>(policy: P) -> P {
    policy
}

/// The error of a `#[setup]` on a function that has no error type of its own.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A source's outlet, which its lane holds for as long as it runs.
pub fn outlet<T>(held: &mut Option<T>) -> &mut T {
    held.as_mut().expect("a source has its output")
}
