//! Where a job keeps what must outlast a crash: its checkpoint and its journal.
//!
//! The journal has an entry for each call that must not be made again, under the item's
//! [key](crate::Context::key). The runtime decides what goes in and when it goes out, and gathers
//! the changes of many calls into one group. A store only has to make each group durable.
//!
//! [`Files`] is the built-in store. Implement [`Store`] and [`Connection`] for another.

mod disk;
mod entries;
mod files;
mod log;
#[cfg(feature = "checkpoint")]
pub(crate) mod look;
mod session;

use std::path::PathBuf;

pub use files::{Files, OpenFiles};
pub(crate) use session::{Opener, Reply, Session};

use crate::failure::Failure;
use crate::identity::{Identity, Key};

/// The address of one job's store.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a store",
    note = "for files, write `steadline::store::Files::new(path)`"
)]
pub trait Store: Send + Sync + 'static {
    /// The store while a run uses it. Dropping it gives up its locks, and so must a crash.
    type Connection: Connection;

    /// What messages call it. It must hold no secret.
    fn name(&self) -> String;

    /// The local files that it writes, which no sink may.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Opens it for one run, or gives `None` if it is in use. A run that has a checkpoint must be
    /// `alone`. Others may share it, if the store can tell a copy that lives from one that has died.
    fn open(
        &self,
        alone: bool,
    ) -> impl Future<Output = Result<Option<Self::Connection>, Failure>> + Send;
}

/// An open [`Store`]. Its calls come one at a time.
///
/// What a call has changed must survive a power cut by the time it returns. An error fails the run,
/// and no other call follows it, so a store rides out its own outages.
pub trait Connection: Send + 'static {
    /// The checkpoint that was saved last.
    fn load(&mut self) -> impl Future<Output = Result<Option<Vec<u8>>, Failure>> + Send;

    /// Replaces the checkpoint, wholly or not at all.
    fn save(&mut self, checkpoint: Vec<u8>) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Makes a group of changes to the journal, wholly or not at all. No key is in it twice.
    ///
    /// It answers each change, in order. For [`Read`](Change::Read) and [`Begin`](Change::Begin)
    /// the answer is the entry that was there before. The other answers are not looked at.
    fn apply(
        &mut self,
        changes: Vec<(Key, Change)>,
    ) -> impl Future<Output = Result<Vec<Option<Entry>>, Failure>> + Send;

    /// Removes the entries that have been [settled](Change::Settle) for long enough.
    fn trim(&mut self) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Removes every entry and every counter.
    fn clear(&mut self) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Adds to a counter that starts at 0, and gives its total. A job's budget is kept in one.
    fn add(&mut self, key: Key, amount: i64) -> impl Future<Output = Result<i64, Failure>> + Send;

    /// How many runs have the store open, this one included. They divide a shared quota.
    fn copies(&mut self) -> impl Future<Output = Result<u32, Failure>> + Send {
        std::future::ready(Ok(1))
    }
}

/// The key of the entry that says whose journal it is, and how far it is trimmed.
pub(crate) fn head() -> Key {
    Key::new(Identity::from("the head of a journal"))
}

/// Reads the [`head`]: the digest of the job's name, and the watermark below which entries are gone.
pub(crate) fn read_head(entry: Option<Entry>) -> Option<[u64; 2]> {
    let Entry::Done(bytes) = entry? else {
        return None;
    };
    Some(
        <[_; 2]>::try_from(bytes.as_chunks().0)
            .ok()?
            .map(u64::from_le_bytes),
    )
}

/// In the place of a result, for a write that an operator has found to be applied.
pub(crate) const APPLIED: &[u8] = &[2];

/// What the journal knows of one call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    /// It has begun, on a connection that is still open: this one, or another copy's.
    Running,
    /// It may or may not have taken effect: it was [doubted](Change::Doubt), or the connection on
    /// which it began has gone.
    InDoubt,
    /// It has succeeded, with this result.
    Done(Vec<u8>),
}

/// One step in the life of an [`Entry`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// Changes nothing.
    Read,
    /// Makes the entry `Running`, unless there is one. Of two copies that try, one finds none.
    Begin,
    /// Makes the entry `InDoubt`.
    Doubt,
    /// Makes the entry `Done`, whether or not there was one.
    Finish(Vec<u8>),
    /// Removes the entry, if there is one.
    Remove,
    /// The item has been acknowledged. Its entry, if it has one, is kept only for as long as the
    /// message could still come again.
    Settle,
}
