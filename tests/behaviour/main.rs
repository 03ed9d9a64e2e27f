//! What a run promises, tested through the public API on tokio's paused clock.

mod edge;
mod forms;
