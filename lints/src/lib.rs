//! The option grammar, the signature model and the lint rules of Steadline.
//!
//! The attribute macros and `cargo steadline` both read an annotated function through
//! [`Node::parse`], and run the same [`RULES`] on it, so they cannot disagree about what it means.
//! They differ only in what they can see: [`check`] is given one function, and [`Crate::check`]
//! every file of a crate. Pipelines depend on `steadline`, not on this crate.

mod analysis;
mod body;
mod conflicts;
mod diagnostic;
pub mod function;
mod kind;
mod krate;
mod node;
pub mod options;
mod outline;
mod rules;
mod spelling;
mod syntax;

pub use diagnostic::{Diagnostic, Edit, Level, Region, Related};
pub use kind::Kind;
pub use krate::{Crate, Dependency, Features, Manifest, SourceFile};
pub use node::Node;
pub use outline::Outline;
pub use rules::{ForeignRetry, RULES, Reach, Rule, check};
