//! What became of every item.

use std::fmt;
use std::time::Duration;

/// The account of one run. It displays as a table and, with the feature `serde`, serialises.
///
/// The table leaves out a dead-letter sink that had nothing to do.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Report {
    pub(crate) nodes: Vec<NodeReport>,
    #[cfg_attr(
        feature = "serde",
        serde(rename = "seconds", serialize_with = "seconds")
    )]
    pub(crate) elapsed: Duration,
    pub(crate) stopped: bool,
    pub(crate) resumed: Option<u64>,
    pub(crate) already_finished: bool,
}

/// One node's counts: `read == delivered + skipped + dead_lettered + unsettled`.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct NodeReport {
    /// The node's name. A second node of the same name is `name#2`.
    pub name: String,
    /// Items handed to the node; for a source, those that it sent or rejected.
    pub read: u64,
    /// Items whose result was passed on or, in a sink, written.
    pub delivered: u64,
    /// Items that were skipped after a failure, filtered out, or [revoked](crate::Revoker).
    pub skipped: u64,
    /// Items whose dead letter was written.
    pub dead_lettered: u64,
    /// Items with no outcome, because the run ended first.
    pub unsettled: u64,
    /// Items whose write may or may not have been applied. Each is also counted as dead-lettered
    /// or unsettled.
    pub unknown: u64,
    /// Items that needed no call, since the journal had their outcome.
    pub recalled: u64,
    /// Repeated calls and setups, and the repeats that edges and connectors made on its task.
    pub retries: u64,
    /// Node restarts.
    pub restarts: u64,
    /// From the start of the run until the node ended.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "seconds", serialize_with = "seconds")
    )]
    pub elapsed: Duration,
    /// For how long it has waited for its breaker to close, or for the job's pause to end.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "paused_seconds", serialize_with = "seconds")
    )]
    pub paused: Duration,
    /// For how long it has held calls back because its service throttles it.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "throttled_seconds", serialize_with = "seconds")
    )]
    pub throttled: Duration,
    /// The calls a second that its service was seen to take, if that has throttled it.
    pub pace: Option<f64>,
    /// How many calls in flight `concurrency = auto` has found.
    pub concurrency: Option<usize>,
    /// What the node is doing.
    pub state: NodeState,
    /// The share of its input that a source has read, from 0 to 1, if it knows.
    pub progress: Option<f64>,
    /// Why it first skipped or dead-lettered an item, in the safe words of an event, such as
    /// `permanent: HTTP 404`.
    pub first_failure: Option<String>,
    /// If it is a dead-letter sink, the name of the node whose letters it writes.
    pub letters_of: Option<String>,
}

impl NodeReport {
    /// Its name, and for a dead-letter sink that of the node which it serves.
    pub(crate) fn title(&self) -> String {
        match &self.letters_of {
            Some(served) => format!("{} (letters of {served})", self.name),
            None => self.name.clone(),
        }
    }

    /// What it has found out about its service, in words.
    pub(crate) fn pacing(&self) -> Option<String> {
        let time =
            |what, time: Duration| (!time.is_zero()).then(|| format!("{what} for {time:.1?}"));
        let parts = [
            self.pace.map(|pace| format!("paced at {pace:.1}/s")),
            self.concurrency.map(|calls| format!("concurrency {calls}")),
            time("throttled", self.throttled),
            time("paused", self.paused),
        ];
        parts
            .into_iter()
            .flatten()
            .reduce(|all, part| format!("{all}, {part}"))
    }
}

/// What a node is doing at one moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum NodeState {
    /// It is waiting for input.
    #[default]
    Idle,
    /// It has items in hand, or is a source that is reading.
    Working,
    /// It has no call in flight, and is waiting to repeat one, or to restart.
    BackingOff,
    /// It is waiting out an outage behind its breaker, or the job has been [paused](crate::Control).
    Paused,
    /// It is keeping to its service's pace, or to a wait that the service named.
    Throttled,
    /// The node after it has no room.
    Blocked,
    /// It has finished, failed or been stopped.
    Ended,
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Working => "working",
            Self::BackingOff => "backing off",
            Self::Paused => "paused",
            Self::Throttled => "throttled",
            Self::Blocked => "blocked downstream",
            Self::Ended => "ended",
        })
    }
}

#[cfg(feature = "serde")]
fn seconds<S: serde::Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

impl Report {
    /// Every node, in the order of the pipeline.
    pub fn nodes(&self) -> &[NodeReport] {
        &self.nodes
    }

    /// The node of this name.
    pub fn node(&self, name: &str) -> Option<&NodeReport> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// How long the run took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Whether a signal stopped the run before its input ended.
    pub fn stopped(&self) -> bool {
        self.stopped
    }

    /// How many items earlier runs had finished with, if this one carried on from a checkpoint.
    pub fn resumed(&self) -> Option<u64> {
        self.resumed
    }

    /// Whether the checkpoint said that the job had finished, so that this run did nothing.
    pub fn already_finished(&self) -> bool {
        self.already_finished
    }

    fn rows(&self) -> impl Iterator<Item = &NodeReport> {
        let is_idle = |node: &NodeReport| node.read == 0 && node.retries == 0;
        (self.nodes.iter()).filter(move |node| !(node.letters_of.is_some() && is_idle(node)))
    }

    fn columns(&self) -> Vec<Vec<String>> {
        let column = |heading: &str, cell: &dyn Fn(&NodeReport) -> String| {
            let cells = self.rows().map(cell);
            [heading.to_owned()].into_iter().chain(cells).collect()
        };
        let mut columns = vec![column("node", &NodeReport::title)];
        for (heading, shown, count) in COUNTS {
            if shown == Shown::Always || self.nodes.iter().any(|node| count(node) > 0) {
                columns.push(column(heading, &|node| count(node).to_string()));
            }
        }
        columns.push(column("time", &|node| format!("{:.1?}", node.elapsed)));
        columns
    }
}

#[derive(PartialEq)]
enum Shown {
    Always,
    IfAny,
}

type Count = fn(&NodeReport) -> u64;

const COUNTS: [(&str, Shown, Count); 8] = [
    ("read", Shown::Always, |node| node.read),
    ("delivered", Shown::Always, |node| node.delivered),
    ("retries", Shown::Always, |node| node.retries),
    ("restarts", Shown::IfAny, |node| node.restarts),
    ("skipped", Shown::Always, |node| node.skipped),
    ("dead letters", Shown::Always, |node| node.dead_lettered),
    ("unsettled", Shown::IfAny, |node| node.unsettled),
    ("unknown", Shown::IfAny, |node| node.unknown),
];

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.already_finished {
            return f
                .write_str("the job had already finished; delete its checkpoint to run it again");
        }
        let columns = self.columns();
        let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max();
        let widths: Vec<_> = columns.iter().filter_map(width).collect();
        for row in 0..=self.rows().count() {
            if row > 0 {
                writeln!(f)?;
            }
            write!(f, "{:<1$}", columns[0][row], widths[0])?;
            for (column, width) in columns.iter().zip(&widths).skip(1) {
                write!(f, "  {:>width$}", column[row])?;
            }
        }
        for node in &self.nodes {
            if let Some(pacing) = node.pacing() {
                write!(f, "\n`{}`: {pacing}", node.name)?;
            }
            if node.recalled > 0 {
                write!(
                    f,
                    "\n`{}`: {} outcomes from the journal",
                    node.name, node.recalled
                )?;
            }
            if let Some(failure) = &node.first_failure {
                write!(f, "\nfirst failed item of `{}`: {failure}", node.name)?;
            }
        }
        if let Some(items) = self.resumed {
            write!(f, "\nresumed after {items} items")?;
        }
        if self.stopped {
            f.write_str("\nstopped before the input ended")?;
        }
        Ok(())
    }
}
