//! The lint rules of Steadline.
//!
//! The attribute macros and `cargo steadline` run the same [`RULES`], and differ only in what they
//! can see: [`check`] is given one function, and `Crate::check` every file of a crate. Pipelines
//! depend on `steadline`, not on this crate.

#![cfg_attr(not(feature = "whole-crate"), allow(dead_code))]

mod analysis;
mod body;
#[cfg(feature = "whole-crate")]
mod krate;
mod manifest;
mod rules;

#[cfg(feature = "whole-crate")]
pub use krate::{Crate, Outline, SourceFile, alternatives};
pub use manifest::{Dependency, Features, Manifest};
#[cfg(feature = "whole-crate")]
pub use rules::ForeignRetry;
pub use rules::{RULES, Reach, Rule, check};
