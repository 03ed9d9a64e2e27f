//! The lint rules of Steadline.
//!
//! The attribute macros and `cargo steadline` run the same [`RULES`], and differ only in what they
//! can see: [`check`] is given one function, and `Crate::check` every file of a crate. Pipelines
//! depend on `steadline`, not on this crate.

#![cfg_attr(not(feature = "whole-crate"), allow(dead_code))]

mod analysis;
mod body;
mod imports;
#[cfg(feature = "whole-crate")]
mod krate;
mod levels;
mod library;
mod manifest;
mod patterns;
mod rules;

pub use imports::items_at;
#[cfg(feature = "whole-crate")]
pub use krate::{Checked, Crate, Outline, SourceFile, alternatives};
pub use levels::Levels;
pub use manifest::{Dependency, Features, Manifest};
#[cfg(feature = "whole-crate")]
pub use patterns::retry::ForeignRetry;
pub use rules::{RULES, Reach, Rule, check};
