//! The option grammar, the signature model and the lint rules of Steadline.
//!
//! The attribute macros and `cargo steadline` both read an annotated function through
//! [`Node::parse`], and run the same [`RULES`] on it, so they cannot disagree about what it means.
//! They differ only in what they can see: [`check`] is given one function, and `Crate::check`
//! every file of a crate. The latter is behind the feature `whole-crate`, so that a pipeline's build
//! does not pay for it. Pipelines depend on `steadline`, not on this crate.

#![cfg_attr(not(feature = "whole-crate"), allow(dead_code))]

mod analysis;
mod body;
mod conflicts;
mod diagnostic;
pub mod function;
mod kind;
#[cfg(feature = "whole-crate")]
mod krate;
mod manifest;
mod node;
pub mod options;
mod rules;
mod spelling;
mod syntax;

pub use diagnostic::{Diagnostic, Edit, Level, Region, Related};
pub use kind::Kind;
#[cfg(feature = "whole-crate")]
pub use krate::{Crate, Outline, SourceFile, alternatives};
pub use manifest::{Dependency, Features, Manifest};
pub use node::Node;
pub use rules::{ForeignRetry, RULES, Reach, Rule, check};
