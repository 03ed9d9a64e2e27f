//! Compiles every Rust block of the manual.
