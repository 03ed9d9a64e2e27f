//! Scripted and seeded faults around a dependency.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::future::pending;
use std::ops::Range;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{check_share, draw, pass};
use crate::failure::{Marked, Verdict};
use crate::identity::Identity;
use crate::sync::{Arc, Mutex, lock};

/// What goes wrong with one call. A [`Verdict`] converts to [`Fault::Fail`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The call fails with this verdict, and does not reach the dependency.
    Fail(Verdict),
    /// The dependency does its work, and then the call fails as [`Verdict::Transient`].
    LoseReply,
    /// The call succeeds, but takes this much longer.
    Slow(Duration),
    /// The call never ends.
    Hang,
    /// The call panics.
    Panic,
}

impl From<Verdict> for Fault {
    fn from(verdict: Verdict) -> Self {
        Self::Fail(verdict)
    }
}

/// One call that went through [`Faults::call`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The item that it was for.
    pub item: u64,
    /// When it began, counted from [`Faults::new`].
    pub at: Duration,
    /// What was done to it.
    pub fault: Option<Fault>,
}

/// A script of faults, and a record of the calls that met it. Its clones share the record.
///
/// Items are known by a number of your choice, such as an id or [`Context::index`]. If several
/// rules apply to a call, the one that was added first wins.
///
/// [`Context::index`]: crate::Context::index
#[derive(Debug, Clone)]
#[must_use]
pub struct Faults {
    rules: Vec<(When, Fault)>,
    /// How many of each item's calls [`fail`](Self::fail) has scripted.
    scripted: HashMap<u64, u64>,
    latency: Duration,
    started: Instant,
    record: Arc<Mutex<Record>>,
}

#[derive(Debug, Clone)]
enum When {
    /// Which of each item's calls, counted from 0.
    Turns(HashMap<u64, Range<u64>>),
    During(Range<Duration>),
    Randomly {
        share: f64,
        seed: u64,
    },
}

#[derive(Debug, Default)]
struct Record {
    calls: Vec<Call>,
    turns: HashMap<u64, u64>,
}

#[derive(Debug)]
struct Injected;

impl fmt::Display for Injected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an injected fault")
    }
}

impl Error for Injected {}

impl Faults {
    /// No faults yet. Times are counted from now.
    pub fn new() -> Self {
        Self {
            rules: Vec::new(),
            scripted: HashMap::new(),
            latency: Duration::ZERO,
            started: Instant::now(),
            record: Arc::default(),
        }
    }

    /// Gives `fault` to the first `times` calls for each of `items`. If an item is named again, its
    /// script goes on with its next calls.
    pub fn fail(
        mut self,
        items: impl IntoIterator<Item = u64>,
        times: u32,
        fault: impl Into<Fault>,
    ) -> Self {
        let turns = items.into_iter().map(|item| {
            let end = self.scripted.entry(item).or_default();
            let start = *end;
            *end += u64::from(times);
            (item, start..*end)
        });
        let when = When::Turns(turns.collect());
        self.rule(when, fault)
    }

    /// Gives `fault` to every call for each of `items`.
    pub fn poison(self, items: impl IntoIterator<Item = u64>, fault: impl Into<Fault>) -> Self {
        let turns = items.into_iter().map(|item| (item, 0..u64::MAX));
        self.rule(When::Turns(turns.collect()), fault)
    }

    /// Gives `fault` to every call that begins within `period`.
    pub fn during(self, period: Range<Duration>, fault: impl Into<Fault>) -> Self {
        self.rule(When::During(period), fault)
    }

    /// An outage: every call that begins within `period` is [refused](Verdict::Refused).
    pub fn down(self, period: Range<Duration>) -> Self {
        self.during(period, Verdict::Refused)
    }

    /// Gives `fault` to a random `share` of calls. Whether a call is chosen depends only on `seed`,
    /// the item and how often it has been called, so a test repeats at any concurrency.
    ///
    /// # Panics
    ///
    /// If `share` is not between 0 and 1.
    pub fn randomly(self, share: f64, seed: u64, fault: impl Into<Fault>) -> Self {
        check_share(share);
        self.rule(When::Randomly { share, seed }, fault)
    }

    /// Makes every call take this long, before it fails or reaches the dependency.
    pub fn latency(mut self, latency: Duration) -> Self {
        self.latency = latency;
        self
    }

    fn rule(mut self, when: When, fault: impl Into<Fault>) -> Self {
        self.rules.push((when, fault.into()));
        self
    }

    /// Awaits `dependency` on behalf of `item`, unless the script has a fault for this call.
    ///
    /// `?` converts the error to `anyhow::Error`, a boxed error or `io::Error`, with its verdict.
    ///
    /// # Panics
    ///
    /// If the script says [`Fault::Panic`].
    pub async fn call<F: IntoFuture>(&self, item: u64, dependency: F) -> Result<F::Output, Marked> {
        let fault = self.begin(item);
        pass(self.latency).await;
        let verdict = match fault {
            None => return Ok(dependency.await),
            Some(Fault::Slow(delay)) => {
                sleep(delay).await;
                return Ok(dependency.await);
            }
            Some(Fault::Fail(verdict)) => verdict,
            Some(Fault::LoseReply) => {
                dependency.await;
                Verdict::Transient
            }
            Some(Fault::Hang) => pending().await,
            Some(Fault::Panic) => panic!("an injected panic"),
        };
        Err(Marked::new(Injected, verdict))
    }

    fn begin(&self, item: u64) -> Option<Fault> {
        let mut record = lock(&self.record);
        let at = self.started.elapsed();
        let next = record.turns.entry(item).or_default();
        let turn = std::mem::replace(next, *next + 1);
        let fault = (0_u64..)
            .zip(&self.rules)
            .find_map(|(rule, (when, fault))| {
                let applies = match when {
                    When::Turns(turns) => turns.get(&item).is_some_and(|it| it.contains(&turn)),
                    When::During(period) => period.contains(&at),
                    When::Randomly { share, seed } => {
                        draw(Identity::from(*seed).and(rule).and(item).and(turn)) < *share
                    }
                };
                applies.then_some(*fault)
            });
        record.calls.push(Call { item, at, fault });
        fault
    }

    /// Every call so far, in the order in which they began.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.record).calls.clone()
    }

    /// The item of each of those calls.
    pub fn items(&self) -> Vec<u64> {
        self.calls().iter().map(|call| call.item).collect()
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}
