//! Resumes a job where an earlier run left off, even after `kill -9`.
//!
//! Every item that a source sends with a position gets an *ordinal*: 0, 1, 2 and so on, carried on
//! from run to run. The checkpoint's *watermark* is the ordinal below which every item is settled.
//! About once a second the run saves the watermark, each source's position there, and whatever its
//! nodes [want saved](Resume::on_save), in one atomic write.
//!
//! A resumed run reads again from the watermark. So by itself a sink sees each item at least once.
//! To have it exactly once, a sink undoes or recognises what it wrote above the watermark, using
//! each item's [`Place`]. Undoing always works; recognising does unless
//! [`Resume::places_obscured_by`] names a node.
//!
//! # For the writer of a node
//!
//! - A source calls [`Output::positions`](crate::Output::positions). It checks that its input has
//!   not changed in `open`, where [`Setup::resume`] gives it what it saved.
//! - All nodes are opened together, so a sink changes nothing in `open`: a source may yet refuse.
//! - A job ends with a last save, then `close(true)` on each node, then a mark that it has finished.
//!   After a kill between those, the next run opens every node, reads nothing and closes them again.
//! - A finished job opens and closes only its sources, unless it has state to
//!   [carry over](Resume::carry_over) to a new job.
//! - A job with an aggregate, a join or `take` holds state that no position describes. All its items
//!   have the ordinal 0, so its watermark stays at 0 until the last save.

#[doc(hidden)]
pub mod inspect;
mod positioned;
mod resume;
mod saved;
mod watermark;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use positioned::Positioned;
pub use resume::Resume;

use crate::pipeline::Job;
use crate::run::{Context, Run, Setup};
use crate::settle::{ItemMeta, claims_of};
use crate::store::{Files, Opener, Store};

/// Where a job keeps its progress and its journal. A path converts to this type.
#[derive(Clone)]
pub struct Checkpoint {
    store: Opener,
    interval: Duration,
}

impl Checkpoint {
    /// A checkpoint in the file at `path`, with the other [`Files`] beside it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::in_store(Files::new(path))
    }

    /// A checkpoint in any store, such as a database.
    pub fn in_store(store: impl Store) -> Self {
        Self {
            store: Opener::new(store),
            interval: Duration::from_secs(1),
        }
    }

    /// The longest time between saves; 1 second unless set, and at least 1 millisecond.
    #[must_use]
    pub fn every(self, interval: Duration) -> Self {
        let interval = interval.max(Duration::from_millis(1));
        Self { interval, ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Checkpoint {
    fn from(path: P) -> Self {
        Self::new(path.as_ref())
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("interval", &self.interval)
            .finish_non_exhaustive()
    }
}

impl Job {
    /// Saves the job's progress, and carries on from what an earlier run saved.
    ///
    /// Every source must give positions. The run is refused, with nothing changed, if the checkpoint
    /// is damaged, is in use, or was made with other sources, sinks or nodes with state. A job
    /// that has finished does nothing when it is run again, unless a source reads only what is new.
    pub fn checkpoint(mut self, checkpoint: impl Into<Checkpoint>) -> Self {
        let Checkpoint { store, interval } = checkpoint.into();
        self.plan.checkpoint = Some((
            store,
            Box::new(move |store, outline| Box::pin(Resume::load(store, interval, outline))),
        ));
        self
    }
}

/// Where an item came from, in a job with a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The ordinal of the source's item that it came from; for a batch, of the earliest.
    pub ordinal: u64,
    /// Tells apart the items that share an ordinal, as after a flatten; 0 for one that is alone.
    ///
    /// An item with the same ordinal and part in a later run is the same item. A part other than 0
    /// is a digest that names the item even if its ordinal has moved. With `None` there is no way to
    /// tell.
    pub part: Option<u64>,
}

impl Place {
    #[inline]
    fn of(meta: ItemMeta, run: &Run) -> Self {
        let counts = |claim| !run.ledger.is_hollow(claim);
        let identity = meta.identity.filter(|_| meta.claim.is_some_and(counts));
        Self {
            ordinal: meta.ordinal,
            part: identity.map(|it| if meta.derived { it.low_bits() | 1 } else { 0 }),
        }
    }
}

impl Context {
    /// Keeps the watermark from stopping among the items of this call, for a sink that can undo their
    /// write only as a whole. Either all of them are below it, or none is.
    pub fn tie(&self) {
        self.env.run.ledger.tie(claims_of(&self.metas));
    }

    /// The place of each item of this call, in order.
    pub fn places(&self) -> impl ExactSizeIterator<Item = Place> {
        (0..self.items).map(|item| self.place(item))
    }

    /// The place of one item of this call, counted from 0.
    #[inline]
    pub fn place(&self, item: usize) -> Place {
        Place::of(self.meta_at(item), &self.env.run)
    }
}

impl Setup {
    /// The job's checkpoint, if it has one.
    pub fn resume(&self) -> Option<Resume> {
        Resume::of(&self.env.run)
    }

    /// For a sink that keeps what earlier runs wrote above the watermark: says which items those are.
    ///
    /// If one of them fails before it reaches the sink this time, its dead letter is `Unknown`, so that
    /// no replay writes it again. Only the first function that a node gives is used.
    pub fn recognise(&self, has_written: impl Fn(Place) -> bool + Send + Sync + 'static) {
        let has_written = move |run: &Run, item| has_written(Place::of(item, run));
        _ = self.env.has_written.set(Box::new(has_written));
    }
}
