//! Which dead letters are sent again, wherever they are kept.

use std::sync::atomic::Ordering::Relaxed;

use super::FromFile;
use super::letter::short_name;
use super::sieve::Choice;

/// Sends the items of one type from a file of dead letters, or from a store's, again.
///
/// It remembers each letter once its item is settled, as a queue would, so no later replay sends it.
///
/// ```no_run
/// use steadline::Pipeline;
/// use steadline::store::Files;
/// use steadline_connectors::dead_letters::Replay;
/// use steadline_connectors::jsonl;
///
/// # #[derive(serde::Deserialize, serde::Serialize)] struct Order {}
/// # async fn run() -> Result<(), steadline::RunError> {
/// let replay = Replay::new("rejected.jsonl");
/// let job = Pipeline::new(replay.source::<Order>()).to(jsonl::append("orders.jsonl"));
/// job.store(Files::new("replay.store")).run().await?;
/// println!("{} may have been applied already", replay.left_out().unknown);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Replay<From = FromFile> {
    pub(crate) from: From,
    choice: Choice,
}

/// The letters that a [`Replay`] has read and not sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Those whose verdict is [`Unknown`](steadline::Verdict::Unknown): their write may have been applied.
    pub unknown: u64,
    /// Those of another type or node than was asked for, or with no original.
    pub others: u64,
    /// Those that have been replayed before, or marked as applied.
    pub replayed: u64,
}

impl<From> Replay<From> {
    pub(crate) fn of(from: From) -> Self {
        let choice = Choice::default();
        Self { from, choice }
    }

    /// Takes only the letters of the node of this name.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.choice.node = Some(name.into());
        self
    }

    /// Takes the letters whose `type` is this, for a type that had another name when they were
    /// written.
    pub fn written_as(mut self, type_name: impl Into<String>) -> Self {
        self.choice.type_name = Some(type_name.into());
        self
    }

    /// Sends the [records](steadline::Pipeline::keep_original) that the letters came from in place of
    /// their items, whatever the types of those, and each record once.
    ///
    /// A letter can have several, so such a job has a [store](steadline::Job::store) and no checkpoint.
    pub fn originals(mut self) -> Self {
        self.choice.originals = true;
        self
    }

    /// Also sends the items whose write may have been applied, unless it is marked as applied.
    pub fn include_unknown(mut self) -> Self {
        self.choice.takes_unknown = true;
        self
    }

    /// Remembers nothing, and also sends the letters that have been replayed before. Use it to look
    /// at them.
    pub fn at_least_once(mut self) -> Self {
        self.choice.at_least_once = true;
        self
    }

    /// What the latest run has left out.
    pub fn left_out(&self) -> LeftOut {
        let tally = &self.choice.tally;
        LeftOut {
            unknown: tally.unknown.load(Relaxed),
            others: tally.others.load(Relaxed),
            replayed: tally.replayed.load(Relaxed),
        }
    }

    pub(crate) fn choice<T>(&self) -> Choice {
        let mut choice = self.choice.clone();
        choice.type_name.get_or_insert_with(short_name::<T>);
        choice
    }
}
