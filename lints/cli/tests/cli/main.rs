//! The command, run as a user runs it.

mod check;
mod files;
mod fix;
mod output;
mod project;
mod reach;
mod worst_case;
