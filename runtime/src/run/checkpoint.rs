//! What a run needs of a checkpoint. It is a trait because checkpoints are an optional feature.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::keyed::Keyed;
use super::shared::Run;
use super::{BoxFuture, NodeError, RunErrorKind};
use crate::failure::Failure;
use crate::settle::AckTracker;
use crate::store::Session;

/// Stands for a node's name in an error about the checkpoint.
pub(super) const NAME: &str = "checkpoint";

pub(crate) const NO_POSITIONS: &str = "the job has a checkpoint, but this source gives no positions to resume from; use a `#[source]` that sends its items through `out.positions()`";

pub(crate) type OpenCheckpoint = Box<
    dyn FnOnce(Arc<Session>, Outline) -> BoxFuture<Result<Arc<dyn CheckpointStore>, Failure>>
        + Send,
>;

/// What a checkpoint needs to know of a job.
#[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
pub(crate) struct Outline {
    /// The names of its sources, sinks and nodes with state, sorted.
    pub(crate) ends: Vec<String>,
    /// Of its transforms and sinks.
    pub(crate) keyed: Keyed,
    pub(crate) sources: usize,
    /// Some node carries state from item to item.
    pub(crate) stateful: bool,
    /// Each node whose items another run could not recognise, and the node that makes it so.
    pub(crate) obscured: Vec<(Arc<str>, Arc<str>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Every node is set up, and nothing has been read.
    Start,
    Progress,
    /// The whole input has gone through.
    AllSettled,
    /// The whole input has gone through, and every node is closed.
    Closed,
}

/// What earlier runs have left.
#[derive(Clone, Copy, Default)]
pub(crate) struct Found {
    /// How many items they finished with.
    pub(crate) items: u64,
    /// A digest of the job's name.
    pub(crate) job: u64,
    pub(crate) watermark: u64,
    pub(crate) has_journal: bool,
    pub(crate) read_all: bool,
    pub(crate) finished: bool,
}

pub(crate) trait CheckpointStore: Any + Send + Sync {
    /// Where the claims on positions are kept.
    fn tracker(&self) -> Arc<dyn AckTracker>;

    fn found(&self) -> Found;

    /// The source's position of an item that is not settled, as JSON.
    fn position_of(&self, ordinal: u64) -> Option<String>;

    fn interval(&self) -> Duration;

    /// Returns the watermark that is saved.
    fn record(
        self: Arc<Self>,
        moment: Moment,
        has_journal: bool,
    ) -> BoxFuture<Result<u64, Failure>>;

    /// Adds what `counts` gives for each watermark to those of earlier runs, which it returns.
    fn keep_counts(&self, key: String, counts: Box<dyn FnMut(u64) -> [u64; 2] + Send>) -> [u64; 2];

    /// Asks for a drain if overlapping batches have kept the last save from making progress.
    fn drain_if_stuck(&self) -> bool;

    /// The sources are waiting for what they have sent, so a batch should not wait for more.
    fn is_full(&self) -> bool;

    /// Lets go of what the nodes have given it, since that may hold it in turn.
    fn release(&self);
}

impl Run {
    pub(crate) fn found(&self) -> Found {
        (self.checkpoint.as_ref()).map_or_else(Found::default, |it| it.found())
    }

    /// Saves the checkpoint, if there is one. `false` means that this has failed the run.
    pub(crate) async fn record(&self, moment: Moment) -> bool {
        let (Some(checkpoint), Some(journal)) = (self.checkpoint.clone(), &self.journal) else {
            return true;
        };
        let saved = async {
            let watermark = checkpoint.record(moment, journal.is_used()).await?;
            journal.saved(moment, watermark).await
        };
        self.check_store(saved.await).is_some()
    }

    /// Fails the run if its store has failed.
    pub(crate) fn check_store<T>(&self, result: Result<T, Failure>) -> Option<T> {
        let error = |failure| NodeError::new(RunErrorKind::Checkpoint, failure);
        result.map_err(|it| self.fail(&NAME.into(), error(it))).ok()
    }

    /// No more items are coming for now.
    pub(crate) fn is_flushing(&self) -> bool {
        self.is_stopping() || self.checkpoint.as_ref().is_some_and(|it| it.is_full())
    }

    pub(super) async fn record_regularly(self: Arc<Self>, interval: Duration) {
        while let Some(journal) = &self.journal {
            _ = timeout(interval, journal.has_grown.notified()).await;
            if self
                .checkpoint
                .as_ref()
                .is_some_and(|it| it.drain_if_stuck())
            {
                self.wake_all();
            }
            if !self.record(Moment::Progress).await {
                return;
            }
        }
    }
}
