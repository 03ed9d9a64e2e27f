//! The `cargo steadline` command.

fn main() {}
