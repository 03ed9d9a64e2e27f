//! Compiles every Rust block of the manual.

#[cfg(doctest)]
#[doc = include_str!("../../docs/http.md")]
mod http {}
