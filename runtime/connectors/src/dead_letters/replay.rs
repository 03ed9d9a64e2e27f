//! Reads dead letters back as items.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use steadline::{Source, SourceNode, Verdict};

use super::{VERSION, short_name};
use crate::file::{self, Entry, Input, Problem, input_options};
use crate::jsonl::{Lines, from_line};

/// Sends the items of one type from a [`DeadLetterFile`](super::DeadLetterFile) again.
///
/// The file is left as it is, so a second replay sends the same items.
///
/// ```no_run
/// use steadline::Pipeline;
/// use steadline_connectors::dead_letters::Replay;
///
/// # #[derive(serde::Deserialize)] struct Order {}
/// # async fn run() -> Result<(), steadline::RunError> {
/// let replay = Replay::new("rejected.jsonl");
/// let orders = Pipeline::new(replay.source::<Order>()).collect().await?;
/// println!("{} may have been applied already", replay.left_out().unknown);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Replay {
    input: Input,
    wanted: Wanted,
    tally: Arc<Tally>,
}

/// The letters that a [`Replay`] has read and not sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Those whose verdict is [`Verdict::Unknown`]: their write may have been applied.
    pub unknown: u64,
    /// Those of another type, or of another node than the one that was asked for.
    pub others: u64,
}

#[derive(Debug, Clone, Default)]
struct Wanted {
    type_name: Option<String>,
    node: Option<String>,
    unknown: bool,
}

#[derive(Debug, Default)]
struct Tally {
    unknown: AtomicU64,
    others: AtomicU64,
}

impl Replay {
    /// Names the file. It is opened when the run starts.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            input: Input::new(path.into()),
            wanted: Wanted::default(),
            tally: Arc::default(),
        }
    }

    /// Takes only the letters of the node of this name.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.wanted.node = Some(name.into());
        self
    }

    /// Takes the letters whose `type` is this, for a type that had another name when they were
    /// written.
    pub fn written_as(mut self, type_name: impl Into<String>) -> Self {
        self.wanted.type_name = Some(type_name.into());
        self
    }

    /// Also sends the items whose write may have been applied.
    pub fn include_unknown(mut self) -> Self {
        self.wanted.unknown = true;
        self
    }

    input_options!();

    /// The node. It rejects a line that is damaged, or whose item is no longer a valid `T`.
    pub fn source<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> SourceNode<impl Source<Item = T, Raw = String> + use<T>> {
        let (mut wanted, tally) = (self.wanted.clone(), self.tally.clone());
        wanted.type_name.get_or_insert_with(short_name::<T>);
        let max_record = self.input.max_record;
        file::source(self.input.clone(), move |text, _| {
            tally.unknown.store(0, Relaxed);
            tally.others.store(0, Relaxed);
            let sieve = Sieve {
                wanted: wanted.clone(),
                tally: tally.clone(),
            };
            Ok(Lines::new(text, max_record, move |line: &[u8]| {
                sieve.sift(line)
            }))
        })
    }

    /// What the latest run has left out.
    pub fn left_out(&self) -> LeftOut {
        LeftOut {
            unknown: self.tally.unknown.load(Relaxed),
            others: self.tally.others.load(Relaxed),
        }
    }
}

struct Sieve {
    wanted: Wanted,
    tally: Arc<Tally>,
}

impl Sieve {
    fn sift<T: DeserializeOwned>(&self, line: &[u8]) -> Result<Option<Entry<T>>, Problem> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        match from_line(line) {
            Ok(Versioned { version }) if version != VERSION => Err(Problem::Version(version)),
            versioned => {
                let item = versioned.and_then(|_| self.item(line)).transpose();
                Ok(item.map(|item| item.map_err(Box::new)))
            }
        }
    }

    fn item<T: DeserializeOwned>(&self, line: &[u8]) -> Result<Option<T>, Problem> {
        #[derive(Deserialize)]
        struct Envelope {
            node: String,
            verdict: String,
            r#type: String,
        }

        #[derive(Deserialize)]
        struct Contents<T> {
            item: T,
        }

        let (letter, wanted) = (from_line::<Envelope>(line)?, &self.wanted);
        let differs = |wanted: &Option<String>, it| wanted.as_ref().is_some_and(|want| want != it);
        let left_out =
            if differs(&wanted.type_name, &letter.r#type) || differs(&wanted.node, &letter.node) {
                &self.tally.others
            } else if letter.verdict == Verdict::Unknown.name() && !wanted.unknown {
                &self.tally.unknown
            } else {
                return Ok(Some(from_line::<Contents<T>>(line)?.item));
            };
        left_out.fetch_add(1, Relaxed);
        Ok(None)
    }
}

impl Drop for Sieve {
    fn drop(&mut self) {
        let unknown = self.tally.unknown.load(Relaxed);
        if unknown > 0 {
            tracing::warn!(
                unknown,
                "left out dead letters whose write may have been applied"
            );
        }
    }
}
