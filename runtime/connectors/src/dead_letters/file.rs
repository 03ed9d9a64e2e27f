//! Dead letters in a file, one on each line.

use std::path::PathBuf;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, DeadLetter};

use super::letter::{Line, short_name};
use crate::file::{Encode, Mode, Problem, Target};
use crate::json::NotFinite;
use crate::jsonl::to_line;

/// A JSON Lines file for the dead letters of any number of nodes, whatever their items' types.
///
/// Letters are added to those of earlier runs, and each is on disk before its item is settled. On
/// Unix only the file's owner can read it. URL queries and whatever looks like a credential are
/// taken out of an error's text; the item is written whole, so that it can be [replayed](super::Replay).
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

impl<T: Serialize> Encode<DeadLetter<T>> for Letters {
    fn encode(&mut self, letter: &DeadLetter<T>, out: &mut Vec<u8>) -> Result<(), Problem> {
        to_line(&Line::new(letter, &self.0), NotFinite::AsText, out)
    }
}
