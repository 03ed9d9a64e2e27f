//! A file of dead letters that several nodes can share, and a source that replays it.
//!
//! Each letter is one line of JSON:
//!
//! ```json
//! {"version":1,"time":"2027-01-02T08:00:00.000Z","node":"price","index":41,"attempts":4,"verdict":"transient","error":"timed out after 2s","type":"Order","item":{"id":42}}
//! ```

mod replay;

use std::any::type_name;
use std::path::PathBuf;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, DeadLetter};

pub use self::replay::{LeftOut, Replay};
use crate::file::{Encode, Mode, Problem, Target};
use crate::json::NotFinite;
use crate::jsonl::to_line;
use crate::redact::redact;
use crate::survey;

const VERSION: u32 = 1;

/// A JSON Lines file for the dead letters of any number of nodes, whatever their items' types.
///
/// Letters are added to those of earlier runs, and each is on disk before its item is settled. On
/// Unix only the file's owner can read it. URL queries and whatever looks like a credential are
/// taken out of an error's text; the item is written whole, so that it can be [replayed](Replay).
#[derive(Debug, Clone)]
pub struct DeadLetterFile(Target);

impl DeadLetterFile {
    /// Names the file. It is created with its first letter, or empty when a run completes.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(Target::new(path.into(), Mode::Append { private: true }))
    }

    /// A sink to give to one node's [`dead_letters`](steadline::Node::dead_letters).
    pub fn sink<T: Serialize + Sync + 'static>(
        &self,
    ) -> BatchSinkNode<impl BatchSink<Item = DeadLetter<T>> + use<T>> {
        self.0.clone().sink(Letters(short_name::<T>()))
    }
}

/// Encodes letters whose items have the type of this name.
struct Letters(String);

#[derive(Serialize)]
struct Line<'a, T> {
    version: u32,
    time: String,
    node: &'a str,
    index: u64,
    attempts: u32,
    verdict: &'a str,
    error: String,
    r#type: &'a str,
    item: &'a T,
}

impl<T: Serialize> Encode<DeadLetter<T>> for Letters {
    fn bytes(letter: &DeadLetter<T>) -> usize {
        survey::size(&letter.item)
    }

    fn encode(&mut self, letter: &DeadLetter<T>, out: &mut Vec<u8>) -> Result<(), Problem> {
        let line = Line {
            version: VERSION,
            time: humantime::format_rfc3339_millis(letter.time).to_string(),
            node: &letter.node,
            index: letter.index,
            attempts: letter.attempts,
            verdict: letter.verdict.name(),
            error: redact(format!("{:#}", letter.error)),
            r#type: &self.0,
            item: &letter.item,
        };
        to_line(&line, NotFinite::AsText, out)
    }
}

/// A type's name without its modules, as in `Vec<Order>`, since another program may replay it.
fn short_name<T>() -> String {
    let paths = type_name::<T>().split_inclusive(['<', '(', '[', ' ', '&']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
