//! The edges: one call to the outside world, repeated by itself.
//!
//! A policy says how a call is repeated, and a [`Call`] carries one through its attempts. The
//! attribute, the closure form and the connectors are all the same loop around those two. A call
//! that succeeds without waiting allocates nothing, reads no clock and sets no timer.

mod admit;
mod attempt;
mod brief;
mod budget;
mod call;
mod cold_option;
mod error;
mod limits;
mod policy;
mod rules;

pub use budget::RetryBudget;
pub use call::Call;
pub use error::EdgeError;
pub(crate) use limits::Limits;
pub use limits::Overrides;
pub use policy::{ReadPolicy, WritePolicy};
