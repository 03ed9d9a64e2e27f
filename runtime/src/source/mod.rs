//! Sources: the task that runs one, and the handles through which it sends.

mod bulk;
mod outbox;
mod output;
mod task;
mod tracked;

pub use output::{Closed, Output};
pub(crate) use task::source;
pub use tracked::Tracked;
