//! Tests that any source or sink should pass, yours included.
//!
//! Describe the system to the suite by implementing [`Backend`], with [`Writable`] for its sink and
//! [`Readable`] for its source. [`suite!`] then makes a test of each check in [`sink`] and
//! [`source`]. A queue's adapter implements `Queued` instead, for the checks in `queue`. For a server,
//! a [`Proxy`] makes the faults and counts the requests.
//!
//! The checks run on the real clock, and panic with what went wrong. `docs/guides/writing-a-connector.md` in the
//! repository has a whole example.

mod faults;
mod http;
mod kills;
mod proxy;
#[cfg(feature = "queue")]
pub mod queue;
pub mod sink;
pub mod source;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use steadline::{Job, Pipeline, Report, RunError};

pub use self::http::Http;
pub use self::proxy::{Action, Link, Protocol, Proxy, Side, read_frame};
#[doc(inline)]
pub use crate::conformance_suite as suite;
#[cfg(feature = "queue")]
use crate::queue::{Inbox, Outbox, Queue};

/// The most rows that a batch, a page or a part of a file may hold, so that a run has many of them.
pub const BATCH: usize = 100;

/// How many rows a check passes through, unless it kills.
const ROWS: i64 = 2_000;

/// What the checks write and read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// Unique among a check's rows.
    pub id: i64,
    /// Empty only in a [bad](Self::is_bad) row.
    pub text: String,
}

impl Row {
    /// Whether it stands for a row that the sink cannot write, or that the source cannot decode.
    pub fn is_bad(&self) -> bool {
        self.text.is_empty()
    }

    fn new(id: i64) -> Self {
        let text = format!("row {id}, \"née\" 行");
        Self { id, text }
    }
}

/// What a server does wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It carries out the next request, and the reply is lost. This happens once.
    LostReply,
    /// It cannot be reached, and open connections are lost.
    Outage,
    /// It answers each request with "slow down", and does nothing.
    Throttle,
    /// It answers each request with another error that may pass, such as a 503, and does nothing.
    Refusal,
}

/// A table, a collection or a folder that a connector is tested on.
///
/// Except in an outage, a fault is for the requests that write or read rows.
#[allow(async_fn_in_trait, reason = "the checks do not spawn these futures")]
pub trait Backend: Sized {
    /// How long an outage or a throttle lasts at least.
    const OUTAGE: Duration = Duration::from_secs(2);

    /// Makes a new, empty one that no other test uses.
    async fn create() -> Self;

    /// All that a connector needs to reach it, even from another process.
    fn address(&self) -> String;

    /// Begins a fault, or with `None` ends it.
    async fn set_fault(&self, fault: Option<Fault>);

    /// How many requests have met a fault so far, or `None` if they cannot be counted.
    async fn faults_met(&self) -> Option<usize>;
}

/// A [`Backend`] that has a sink.
#[allow(async_fn_in_trait, reason = "the checks do not spawn these futures")]
pub trait Writable: Backend {
    /// Ends `rows` in the sink, with batches of [`BATCH`] and `OnItemFailure::Skip`.
    ///
    /// A [bad](Row::is_bad) row must be one that cannot be written. With `retries`, each of the
    /// sink's calls may be repeated that often. Without, it keeps its defaults.
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job;

    /// Every row that is there, in any order, read without the connector.
    async fn stored(&self) -> Vec<Row>;
}

/// A [`Backend`] that has a source.
#[allow(async_fn_in_trait, reason = "the checks do not spawn these futures")]
pub trait Readable: Backend {
    /// Starts from the source, with pages of [`BATCH`] and `OnItemFailure::Skip`. `retries` is as
    /// for [`Writable::write`].
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row>;

    /// Stores `rows` without the connector, and a [bad](Row::is_bad) one so that it cannot be decoded.
    async fn fill(&self, rows: &[Row]);
}

/// A [`Backend`] that is a queue, with an adapter for the [kit](crate::queue).
///
/// Except in an outage, a fault is for sends and receives.
#[cfg(feature = "queue")]
#[allow(async_fn_in_trait, reason = "the checks do not spawn these futures")]
pub trait Queued: Backend {
    /// How long its leases last, which should be a few seconds, unless they have no end.
    const LEASE: Option<Duration>;

    /// Whether a message that was released says that it has come before.
    const COUNTS_RELEASES: bool = true;

    /// The queue at `address`, with its defaults.
    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<Self>>;

    /// How many messages it has, with those that are leased, asked without the adapter.
    async fn count(&self) -> usize;
}

/// Makes a module named `sink`, `source` or `queue`, with a test for each check.
///
/// Attributes go on each test. To leave out a check that cannot apply, list the others.
///
/// ```text
/// suite!(#[ignore = "needs a server"] sink for Table);
/// suite!(source for Table: undisturbed, outage, bad_row, kills);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! conformance_suite {
    ($(#[$attribute:meta])* queue for $backend:ty) => {
        $crate::conformance::suite!($(#[$attribute])* queue for $backend:
            undisturbed, lost_reply, outage, throttle, bad_row, one_layer, redelivery, release, extend);
    };
    ($(#[$attribute:meta])* $side:ident for $backend:ty) => {
        $crate::conformance::suite!($(#[$attribute])* $side for $backend:
            undisturbed, lost_reply, outage, throttle, bad_row, one_layer, kills);
    };
    ($(#[$attribute:meta])* $side:ident for $backend:ty: $($check:ident),+ $(,)?) => {
        $crate::conformance::suite!(@module [$(#[$attribute])*] $side $backend, $($check)+);
    };
    (@module $attributes:tt $side:ident $backend:ty, $($check:ident)+) => {
        mod $side {
            use super::*;

            $($crate::conformance::suite!(@test $attributes $side $backend, $check);)+
        }
    };
    (@test [$($attributes:tt)*] $side:ident $backend:ty, $check:ident) => {
        #[test]
        $($attributes)*
        fn $check() {
            $crate::conformance::$side::$check::<$backend>();
        }
    };
}

/// Runs a check on a runtime of its own, and ends one that hangs.
fn block_on(check: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build();
    runtime.expect("a runtime").block_on(async {
        let ended = tokio::time::timeout(Duration::from_secs(900), check).await;
        ended.expect("the check did not end in 15 minutes");
    });
}

fn rows(count: i64) -> Vec<Row> {
    (0..count).map(Row::new).collect()
}

/// Rows of which one is bad, in the middle of its batch, and then the good ones alone.
fn with_a_bad_row() -> (Vec<Row>, Vec<Row>) {
    let mut all = rows(ROWS);
    all[ROWS as usize / 2 + BATCH / 3].text.clear();
    let good = all.iter().filter(|row| !row.is_bad()).cloned().collect();
    (all, good)
}

#[track_caller]
fn expect_success(run: Result<Report, RunError>, set_aside: u64) {
    let expected = format!("the run should succeed with {set_aside} set aside");
    let report = run.unwrap_or_else(|error| panic!("{expected}, but it failed: {error}"));
    let nodes = report.nodes().iter();
    let found: u64 = nodes.map(|it| it.skipped + it.dead_lettered).sum();
    assert!(found == set_aside, "{expected}, not {found}\n{report}");
}

#[track_caller]
fn expect_rows(found: &[Row], expected: &[Row]) {
    let mut counts = BTreeMap::from_iter(expected.iter().map(|row| ((row.id, &row.text), 0)));
    for row in found {
        let count = counts.get_mut(&(row.id, &row.text));
        *count.unwrap_or_else(|| panic!("a row is not one of those given: {row:?}")) += 1;
    }
    for (problem, range) in [("missing", 0..=0), ("doubled", 2..=usize::MAX)] {
        let mut wrong = counts.iter().filter(|(_, count)| range.contains(count));
        if let Some(((id, _), _)) = wrong.next() {
            panic!("{} rows are {problem}, from id {id}", 1 + wrong.count());
        }
    }
}
