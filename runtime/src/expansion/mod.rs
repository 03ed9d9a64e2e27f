//! What the macros expand to. None of it is for people to call, and it may change in any release.

mod advice;
mod checks;
mod constants;
mod derive;
mod edge;
mod field;
mod function;
mod measures;
mod params;
mod probe;
mod question_mark;
mod resource;
mod results;

use std::error::Error;

pub use checks::{
    borrowed_by_other_threads, declared, moves_between_threads, must_clone, returned,
    shared_between_threads,
};
pub use constants::reader;
pub use derive::{Registration, classify, register, wait};
pub use edge::{check_edge, clone_for_attempt, read_policy, write_policy};
pub use field::Field;
pub use function::{Kind, node};
pub use inventory;
pub use measures::{apply, digest};
pub use params::{Exclusive, Fitting, Holds, NeverWaits, Proof, Shared, cloned};
pub use probe::{NoResult, Probe, Returned, failure, no_classifier};
pub use question_mark::Awaited;
pub use resource::{Open, Resource};
pub use results::{codec, outcomes, stored};
pub use steadline_macros::relocate;

pub use crate::__with_advice as with_advice;
pub use crate::call::Codec;
pub use crate::edge::Overrides;
pub use crate::node::{Body, Borrowed, Folding, Joining, NeedsLetters, NoLetters, Owned};
pub use crate::options::Options;

/// What an editor offers inside an attribute.
#[allow(missing_docs, non_upper_case_globals)]
pub mod names {
    steadline_macros::option_names!();
}

/// The error of a `#[setup]` on a function that has no error type of its own.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// The right item of an inner join, which calls its function only with one.
pub fn partner<T: ?Sized>(right: Option<&T>) -> &T {
    right.expect("an inner join has a right item")
}

/// A source's outlet, which its frame holds for as long as it runs.
pub fn outlet<T>(held: &mut Option<T>) -> &mut T {
    held.as_mut().expect("a source has its output")
}
