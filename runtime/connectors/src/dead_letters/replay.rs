//! Which dead letters are sent again, wherever they are kept.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use steadline::Verdict;

use super::FromFile;
use super::letter::{Envelope, short_name};

/// Sends the items of one type from a file of dead letters, or from a store's, again.
///
/// It remembers each letter once its item is settled, as a queue would, so no later replay sends it.
///
/// ```no_run
/// use steadline::Pipeline;
/// use steadline_connectors::dead_letters::Replay;
/// use steadline_connectors::jsonl;
///
/// # #[derive(serde::Deserialize, serde::Serialize)] struct Order {}
/// # async fn run() -> Result<(), steadline::RunError> {
/// let replay = Replay::new("rejected.jsonl");
/// Pipeline::new(replay.source::<Order>()).to(jsonl::append("orders.jsonl")).run().await?;
/// println!("{} may have been applied already", replay.left_out().unknown);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Replay<From = FromFile> {
    pub(crate) from: From,
    sieve: Sieve,
}

/// The letters that a [`Replay`] has read and not sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Those whose verdict is [`Verdict::Unknown`]: their write may have been applied.
    pub unknown: u64,
    /// Those of another type, or of another node than the one that was asked for.
    pub others: u64,
    /// Those that have been replayed before.
    pub replayed: u64,
}

impl<From> Replay<From> {
    pub(crate) fn of(from: From) -> Self {
        let sieve = Sieve::default();
        Self { from, sieve }
    }

    /// Takes only the letters of the node of this name.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.sieve.node = Some(name.into());
        self
    }

    /// Takes the letters whose `type` is this, for a type that had another name when they were
    /// written.
    pub fn written_as(mut self, type_name: impl Into<String>) -> Self {
        self.sieve.type_name = Some(type_name.into());
        self
    }

    /// Also sends the items whose write may have been applied.
    pub fn include_unknown(mut self) -> Self {
        self.sieve.takes_unknown = true;
        self
    }

    /// Remembers nothing, and also sends the letters that have been replayed before. Use it to look
    /// at them.
    pub fn at_least_once(mut self) -> Self {
        self.sieve.at_least_once = true;
        self
    }

    /// What the latest run has left out.
    pub fn left_out(&self) -> LeftOut {
        let tally = &self.sieve.tally;
        LeftOut {
            unknown: tally.unknown.load(Relaxed),
            others: tally.others.load(Relaxed),
            replayed: tally.replayed.load(Relaxed),
        }
    }

    pub(crate) fn sieve<T>(&self) -> Sieve {
        let mut sieve = self.sieve.clone();
        sieve.type_name.get_or_insert_with(short_name::<T>);
        sieve
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Sieve {
    type_name: Option<String>,
    node: Option<String>,
    takes_unknown: bool,
    pub(crate) at_least_once: bool,
    tally: Arc<Tally>,
}

#[derive(Debug, Default)]
struct Tally {
    unknown: AtomicU64,
    others: AtomicU64,
    replayed: AtomicU64,
}

impl Sieve {
    /// Two replays with the same choice of letters must not run at once.
    pub(crate) fn choice(&self) -> String {
        let parts = self.type_name.iter().chain(&self.node);
        Vec::from_iter(parts.map(String::as_str)).join(" of ")
    }

    pub(crate) fn start(&self) {
        let Tally {
            unknown,
            others,
            replayed,
        } = &*self.tally;
        [unknown, others, replayed]
            .iter()
            .for_each(|it| it.store(0, Relaxed));
    }

    /// Whether a letter is to be sent. One that is not is counted.
    pub(crate) fn passes(&self, letter: &Envelope, was_replayed: bool) -> bool {
        let differs = |wanted: &Option<String>, it| wanted.as_ref().is_some_and(|want| want != it);
        let left_out =
            if differs(&self.type_name, &letter.r#type) || differs(&self.node, &letter.node) {
                &self.tally.others
            } else if was_replayed && !self.at_least_once {
                &self.tally.replayed
            } else if letter.verdict == Verdict::Unknown.name() && !self.takes_unknown {
                &self.tally.unknown
            } else {
                return true;
            };
        left_out.fetch_add(1, Relaxed);
        false
    }

    pub(crate) fn finish(&self) {
        let unknown = self.tally.unknown.load(Relaxed);
        if unknown > 0 {
            tracing::warn!(
                unknown,
                "left out dead letters whose write may have been applied"
            );
        }
    }
}
