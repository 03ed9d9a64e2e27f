//! The option grammar, the signature model and the lint rules of Steadline.
//!
//! The attribute macros and `cargo steadline` both read an annotated function through
//! [`Node::parse`], so they cannot disagree about what it means. Pipelines depend on `steadline`,
//! not on this crate.

mod conflicts;
mod diagnostic;
pub mod function;
mod kind;
mod node;
pub mod options;
mod rules;
mod spelling;
mod syntax;

pub use diagnostic::{Diagnostic, Level, Region};
pub use kind::Kind;
pub use node::Node;
