//! How items get from one node to the next: in chunks, through bounded links.

mod batcher;
mod burst;
mod chunk;
mod drafter;
mod inlet;
mod lingering;
mod link;
mod outlet;

pub(crate) use batcher::{Batcher, Drafting, MAX_BYTES, Scale};
pub(crate) use burst::{Burst, TICK};
pub(crate) use chunk::{Chunk, Unread};
pub use drafter::Drafter;
pub(crate) use drafter::Terms;
pub(crate) use inlet::{Inlet, Input};
pub(crate) use link::{Capacity, End, Receiver, Sender, Upstream, link};
pub(crate) use outlet::Outlet;
