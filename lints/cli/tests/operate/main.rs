//! The commands for a deployed job, run against real jobs.

mod command;
mod letters;
#[cfg(feature = "postgres")]
mod postgres;
mod program;
mod stores;
mod walk_through;
