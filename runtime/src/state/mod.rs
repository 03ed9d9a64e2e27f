//! Aggregates and joins. They lend their state to one call at a time, and never repeat a call.

mod aggregate;
mod caller;
mod join;

pub(crate) use aggregate::{Fold, aggregate};
pub(crate) use join::{Match, Side, join};
