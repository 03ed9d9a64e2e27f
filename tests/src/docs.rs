//! Compiles every Rust block of the manual.

#[cfg(doctest)]
#[doc = include_str!("../../docs/http.md")]
mod http {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/edges.md")]
mod edges {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/postgres.md")]
mod postgres {}
