//! The command, run as a user runs it.

mod check;
mod files;
mod fix;
mod output;
mod project;
mod worst_case;
