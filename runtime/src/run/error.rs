//! Why a run failed.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use super::Report;
use crate::failure::{Classify, Failure, Fault, Registration, Verdict};
use crate::resilience::is_long_wait;
use crate::settle::{Claim, Unwritten};

/// Stands for a node's name in an error about the options file or the environment.
pub(super) const OUTSIDE: &str = "the options";

/// A failed run: where it failed, why, and what became of every item.
///
/// Its `Display` and `Debug` leave out the text of your own error, which may hold private data.
/// That error is the [`source`](Error::source), so `anyhow` prints it, and
/// [`downcast_ref`](Self::downcast_ref) finds it by type.
pub struct RunError(Box<Inner>);

struct Inner {
    node: Arc<str>,
    error: NodeError,
    letter: Option<Unwritten>,
    report: Report,
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunErrorKind {
    /// An option has a value that cannot work. Nothing was read.
    Options,
    /// A node's resources could not be opened.
    Setup,
    /// An item or a source failed, and no layer recovered.
    Failed,
    /// A node went past its `max_failures`.
    TooManyFailures,
    /// The input ended with 20 or more items set aside by a node, and no success.
    NoSuccess,
    /// A node was asked to wait for longer than its `max_wait`, or than it can.
    LongWait,
    /// A node's breaker was open, with `when_open = fail`.
    BreakerOpen,
    /// An outage, or throttling with no success, outlasted `max_pause`.
    PausedTooLong,
    /// The grace of `run_until` ended with work unfinished.
    OutOfGrace,
    /// A source failed while taking its tokens back.
    Settle,
    /// A node's `close` failed.
    Close,
    /// The checkpoint or the store was refused, or could not be written.
    Checkpoint,
    /// A [`Quota`](crate::Quota)'s budget cannot pay for the next call. No call was cut off.
    OverBudget,
    /// A write that an earlier run began may have been applied, and its node has no dead-letter sink.
    InDoubt,
    /// An aggregate or a join reached its `max_state`.
    StateLimit,
    /// An item matched no route.
    Unrouted,
}

/// A node's failure, before the run has added the name and the report.
#[derive(Clone)]
pub(crate) struct NodeError {
    pub(crate) kind: RunErrorKind,
    pub(crate) failure: Failure,
    pub(crate) index: Option<u64>,
    pub(crate) attempts: u32,
    pub(crate) claim: Option<Claim>,
}

impl NodeError {
    pub(crate) fn new(kind: RunErrorKind, failure: Failure) -> Self {
        let is_call = matches!(kind, RunErrorKind::Failed | RunErrorKind::Setup);
        let too_long = is_call && is_long_wait(failure.verdict().wait());
        Self {
            kind: if too_long {
                RunErrorKind::LongWait
            } else {
                kind
            },
            failure,
            index: None,
            attempts: 0,
            claim: None,
        }
    }

    pub(crate) fn invalid(problem: impl Into<Cow<'static, str>>) -> Self {
        Self::new(RunErrorKind::Options, Failure::stated(problem))
    }

    /// A failure that the runtime describes in full.
    pub(crate) fn stated(kind: RunErrorKind, index: u64, message: String) -> Self {
        Self {
            index: Some(index),
            ..Self::new(kind, Failure::stated(message))
        }
    }

    pub(crate) fn out_of_grace() -> Self {
        Self::new(RunErrorKind::OutOfGrace, Failure::cancelled(false))
    }

    /// Whether this is reported in place of an `earlier` error of the same node.
    ///
    /// Any failure says more than the end of the grace, and a write in doubt more than the rest.
    pub(crate) fn outranks(&self, earlier: &Self) -> bool {
        let rank = |it: &Self| {
            let (verdict, real) = (it.failure.verdict(), it.kind != RunErrorKind::OutOfGrace);
            let is_final = verdict == Verdict::Fatal || it.kind == RunErrorKind::LongWait;
            (
                real,
                verdict == Verdict::Unknown,
                is_final,
                real || it.index.is_some(),
            )
        };
        rank(self) > rank(earlier)
    }
}

impl RunError {
    pub(crate) fn new(
        node: Arc<str>,
        error: NodeError,
        letter: Option<Unwritten>,
        report: Report,
    ) -> Self {
        Self(Box::new(Inner {
            node,
            error,
            letter,
            report,
        }))
    }

    /// What ended the run.
    pub fn kind(&self) -> RunErrorKind {
        self.0.error.kind
    }

    /// The node that failed.
    pub fn node(&self) -> &str {
        &self.0.node
    }

    /// The failed item's place in that node's input, if the failure was about one item or batch.
    pub fn index(&self) -> Option<u64> {
        self.0.error.index
    }

    /// How many times the failed call or setup was attempted.
    pub fn attempts(&self) -> u32 {
        self.0.error.attempts
    }

    /// The original error.
    pub fn error(&self) -> &Failure {
        &self.0.error.failure
    }

    /// The original error's verdict.
    pub fn verdict(&self) -> Verdict {
        self.error().verdict()
    }

    /// If a dead-letter sink failed, the error that it was asked to record.
    pub fn dead_letter_error(&self) -> Option<&Failure> {
        self.0.letter.as_ref().map(|letter| &letter.failure)
    }

    /// The outermost cause of type `E`, in the original error or the
    /// [dead letter's](Self::dead_letter_error).
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        let in_letter = || self.dead_letter_error()?.downcast_ref();
        self.error().downcast_ref().or_else(in_letter)
    }

    /// What became of every item.
    pub fn report(&self) -> &Report {
        &self.0.report
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (node, verdict, summary) = (self.node(), self.verdict(), self.error().summary());
        let what = match self.kind() {
            RunErrorKind::Options if node == OUTSIDE => return write!(f, "{summary}"),
            RunErrorKind::Options => return write!(f, "`{node}` cannot run: {summary}"),
            RunErrorKind::Checkpoint => return write!(f, "{summary}"),
            RunErrorKind::StateLimit | RunErrorKind::Unrouted | RunErrorKind::OverBudget => {
                return write!(f, "`{node}` {summary}");
            }
            RunErrorKind::InDoubt => {
                let index = self.index().unwrap_or_default();
                return write!(
                    f,
                    "`{node}` cannot go on from item {index}: {summary}; see `cargo steadline status` and `mark` what became of it, or give the node `.dead_letters(..)` to set such items aside, or `.at_least_once()` to make their writes again"
                );
            }
            RunErrorKind::Setup => "could not be set up",
            RunErrorKind::Failed => "failed",
            RunErrorKind::TooManyFailures => "went past its `max_failures`",
            RunErrorKind::NoSuccess => "failed on every item, first",
            RunErrorKind::LongWait => "gave up",
            RunErrorKind::BreakerOpen => "was stopped by its open circuit breaker",
            RunErrorKind::PausedTooLong => "was paused for longer than its `max_pause`",
            RunErrorKind::OutOfGrace => "was still working when the grace ended",
            RunErrorKind::Settle => "could not take its tokens back",
            RunErrorKind::Close => "could not be closed",
        };
        write!(f, "`{node}` {what}")?;
        if let Some(index) = self.index() {
            write!(f, " on item {index}")?;
        }
        if self.attempts() > 1 {
            write!(f, " after {} attempts", self.attempts())?;
        }
        match verdict {
            Verdict::Throttled(Some(wait)) => write!(f, " (asked to wait {wait:?}: {summary})")?,
            Verdict::Unknown => write!(f, " (its write may have been applied: {summary})")?,
            _ => write!(f, " ({verdict}: {summary})")?,
        }
        let mut in_doubt = self.report().nodes().iter().filter(|it| it.unknown > 0);
        if let Some(other) = in_doubt.next().filter(|_| verdict != Verdict::Unknown) {
            write!(f, ", and a write of `{}` may have been applied", other.name)?;
        }
        if let Some(Unwritten {
            node,
            index,
            failure,
        }) = &self.0.letter
        {
            let (verdict, summary) = (failure.verdict(), failure.summary());
            write!(
                f,
                ", so item {index} of `{node}` ({verdict}: {summary}) has no dead letter"
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}\n\n{}", self.report())
    }
}

impl Error for RunError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let error = self.error().as_ref();
        match error.downcast_ref::<Fault>() {
            // Its text is already part of the message.
            Some(fault) => fault.source(),
            None => Some(error),
        }
    }
}

/// A run inside a node is a lower layer: what it has retried or left in doubt stays so.
impl Classify for RunError {
    fn classify(&self) -> Option<Verdict> {
        Some(match self.verdict() {
            _ if self.report().nodes().iter().any(|node| node.unknown > 0) => Verdict::Unknown,
            Verdict::Unusable if self.attempts() > 1 => Verdict::Permanent,
            verdict if verdict.is_retryable() && self.attempts() > 1 => Verdict::Exhausted,
            verdict => verdict,
        })
    }
}

inventory::submit!(Registration::of::<RunError>());
