//! The front end of Steadline's attributes.
//!
//! The macros and `cargo steadline` both read an annotated function through [`Node::parse`], so
//! they cannot disagree about what it means. Pipelines depend on `steadline`, not on this crate.

mod conflicts;
mod diagnostic;
pub mod function;
mod kind;
mod node;
pub mod options;
pub mod spelling;
pub mod tree;

pub use diagnostic::{Diagnostic, Edit, Level, Region, Related};
pub use kind::Kind;
pub use node::Node;
pub use options::Opt;
