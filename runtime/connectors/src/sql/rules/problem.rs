//! The faults that any SQL connector can find.

use std::time::Duration;

use steadline::Verdict;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("no connection was ready within {0:?}")]
    NoConnection(Duration),
    #[error("a statement failed and its error was ignored, so the transaction was rolled back")]
    RolledBack,
    #[error("the unit of work ended its own transaction")]
    EndedByWork,
    #[error("the commit's token can no longer tell whether it landed")]
    TokenLost,
    #[error("the table `{0}` is in a format that this version does not know")]
    Format(&'static str),
    #[error("the query has no column `{0}` for its key")]
    NoKeyColumn(String),
    #[error(
        "two rows have the same key, so a page could end between them; add a unique column to the key"
    )]
    KeyNotUnique,
    #[error(
        "a row has NULL in its key, so it has no place in the order; choose another key or leave such rows out"
    )]
    KeyIsNull,
    #[error(
        "the checkpoint was made with another database, query, parameter or key; delete it to start again"
    )]
    ScanChanged,
    #[error(
        "the database lacks batches that this job committed: it is another database, or lost them in a restore or a failover"
    )]
    CommitsLost,
    #[error(
        "the checkpoint is older than one that this job has already gone on from, so rows would be written twice; put the latest back, or accept repeated rows with `at_least_once`"
    )]
    OlderCheckpoint,
    #[error(
        "an item's parts come in another order than before the resume, as a `Vec` made from a `HashSet` does, so some rows would be lost and others written twice; in a new job, sort them or give `.flatten()` the set itself, or finish this one with repeated rows with `at_least_once`"
    )]
    PartsMoved,
    #[error(
        "a resumed job would write its rows twice, since it cannot recognise them because of `{0}`; use `upsert` or `insert_or_ignore` with a unique index over all rows, on columns that the sink writes, or accept repeated rows with `at_least_once`"
    )]
    WouldRepeat(String),
    #[error(
        "the row has NULL in its key, so a resume or a redelivery would write it twice; give it a key, or accept repeated rows with `at_least_once`"
    )]
    NullWouldRepeat,
    #[error("column `{0}`: {1}")]
    Unfit(String, Error),
}

impl Problem {
    pub(crate) fn error(self, verdict: Verdict) -> Error {
        Error::of(verdict, self)
    }

    /// For one that is no item's fault.
    pub(crate) fn fatal(self) -> Error {
        self.error(Verdict::Fatal)
    }

    pub(super) fn is_a_rows(&self) -> bool {
        matches!(self, Self::NullWouldRepeat | Self::Unfit(..))
    }
}
