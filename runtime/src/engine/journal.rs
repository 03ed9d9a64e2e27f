//! What the engine needs of a checkpoint.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{BoxFuture, Run};
use crate::error::{Halt, RunErrorKind};
use crate::failure::Failure;
use crate::settle::Book;

/// Stands for a node's name in an error about the checkpoint.
pub(super) const NAME: &str = "checkpoint";

pub(crate) const NO_POSITIONS: &str = "the job has a checkpoint, but this source gives no positions to resume from; use a `#[source]` that sends its items through `out.positions()`";

pub(crate) type OpenJournal =
    Box<dyn FnOnce(Outline) -> BoxFuture<Result<Arc<dyn Journal>, Failure>> + Send>;

/// What a checkpoint needs to know of a job.
#[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
pub(crate) struct Outline {
    /// The names of its sources, sinks and nodes with state, sorted.
    pub(crate) ends: Vec<String>,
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
    /// And every node is closed.
    Closed,
}

pub(crate) trait Journal: Any + Send + Sync {
    /// Where the claims on positions are kept.
    fn book(&self) -> Arc<dyn Book>;

    fn interval(&self) -> Duration;

    /// How many items earlier runs finished with.
    fn items_done(&self) -> u64;

    fn has_read_all(&self) -> bool;

    fn is_finished(&self) -> bool;

    fn record(self: Arc<Self>, moment: Moment) -> BoxFuture<Result<(), Failure>>;

    /// Asks for a drain if overlapping batches have kept the last save from making progress.
    fn drain_if_stuck(&self) -> bool;

    /// The sources are waiting for what they have sent, so a batch should not wait for more.
    fn is_draining(&self) -> bool;

    /// Lets another run use the checkpoint.
    fn release(&self);
}

impl Run {
    /// Saves the checkpoint, if there is one. `false` means that this has failed the run.
    pub(super) async fn record(&self, moment: Moment) -> bool {
        let Some(journal) = self.journal.clone() else {
            return true;
        };
        let saved = journal.record(moment).await;
        let fail = |failure| self.fail(&NAME.into(), Halt::new(RunErrorKind::Checkpoint, failure));
        saved.map_err(fail).is_ok()
    }

    /// No more items are coming for now.
    pub(super) fn is_flushing(&self) -> bool {
        self.is_stopping() || self.journal.as_ref().is_some_and(|it| it.is_draining())
    }

    pub(super) async fn record_regularly(self: Arc<Self>, interval: Duration) {
        loop {
            sleep(interval).await;
            if self.journal.as_ref().is_some_and(|it| it.drain_if_stuck()) {
                self.wake_all();
            }
            if !self.record(Moment::Progress).await {
                return;
            }
        }
    }
}
