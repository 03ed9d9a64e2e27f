//! The SQLite connector, on files in temporary folders.

mod conformance;
mod files;
mod scratch;
#[path = "../shared/mod.rs"]
mod shared;

shared::tests!();
