//! How calls are repeated.

use std::time::Duration;

use steadline::{Backoff, ReadPolicy, WritePolicy};

/// How each kind of call is repeated. The driver and the pool repeat nothing themselves.
///
/// The preset gives a read or a commit 3 retries from 50 ms. It retries a source's page or a sink's
/// batch for five minutes, which outlasts a server's restart. Each attempt has 30 seconds.
///
/// ```
/// # use steadline_connectors::postgres::Resilience;
/// let resilience = Resilience::default().reads(|preset| preset.retries(8));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience {
    pub(super) reads: ReadPolicy,
    pub(super) writes: WritePolicy,
    pub(super) pages: ReadPolicy,
    pub(super) batches: WritePolicy,
}

impl Resilience {
    /// Changes the policy for [`Postgres::read`](super::Postgres::read), and for opening a source or
    /// a sink.
    pub fn reads(mut self, change: impl FnOnce(ReadPolicy) -> ReadPolicy) -> Self {
        self.reads = change(self.reads);
        self
    }

    /// Changes the policy for [`Postgres::commit`](super::Postgres::commit).
    pub fn writes(mut self, change: impl FnOnce(WritePolicy) -> WritePolicy) -> Self {
        self.writes = change(self.writes);
        self
    }

    /// Changes the policy for each page of a source.
    pub fn pages(mut self, change: impl FnOnce(ReadPolicy) -> ReadPolicy) -> Self {
        self.pages = change(self.pages);
        self
    }

    /// Changes the policy for each batch of a sink.
    pub fn batches(mut self, change: impl FnOnce(WritePolicy) -> WritePolicy) -> Self {
        self.batches = change(self.batches);
        self
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        let reads = self.reads.problem().or(self.pages.problem());
        reads.or(self.writes.problem()).or(self.batches.problem())
    }
}

impl Default for Resilience {
    fn default() -> Self {
        let restart = Duration::from_secs(300);
        let backoff = Backoff::exponential(Duration::from_millis(50)).max(Duration::from_secs(5));
        let (read, write) = (ReadPolicy::new, WritePolicy::new);
        Self {
            reads: read().name("postgres read"),
            writes: write().name("postgres commit"),
            pages: (read().name("postgres page").retry_for(restart)).backoff(backoff),
            batches: (write().name("postgres batch").retry_for(restart)).backoff(backoff),
        }
    }
}
