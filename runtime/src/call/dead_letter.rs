//! An item that failed, with the reason.

use std::time::SystemTime;

use crate::failure::{Failure, Verdict};
use crate::identity::{Identity, Key};
use crate::settle::Original;

/// An item that a node gave up on. Any sink that takes this type can receive it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter<T> {
    /// Names the letter. If the item has a [lasting key](crate::Context::key), a letter that is
    /// written again after a resume or a redelivery has the same id.
    pub id: Key,
    /// The item's [key](crate::Context::key) at that node, if it has one that lasts.
    pub key: Option<Key>,
    /// The item as the node received it, or the raw record that a source rejected.
    pub item: T,
    /// Why its last attempt failed.
    pub error: Failure,
    /// The error's verdict. [`Verdict::Unknown`] means that the item's write may have been applied,
    /// so it must not simply be sent again.
    pub verdict: Verdict,
    /// The node that gave up.
    pub node: String,
    /// The item's place in that node's input, from 0.
    pub index: u64,
    /// How many calls were made for it.
    pub attempts: u32,
    /// When the node gave up.
    pub time: SystemTime,
    /// In a job with a checkpoint, the position that the source gave the item, as JSON.
    pub position: Option<String>,
    /// The records that the item came from, if the pipeline has `keep_original`: one, or several
    /// for a batch.
    pub originals: Vec<Original>,
}

impl<T> DeadLetter<T> {
    /// A letter that no node wrote, for testing a dead-letter sink. It is about the first attempt
    /// at item 0, and names no node.
    ///
    /// ```
    /// use std::io::{Error, ErrorKind};
    /// use steadline::{DeadLetter, Verdict};
    ///
    /// let letter = DeadLetter::new("order 7", Error::from(ErrorKind::InvalidData));
    /// assert_eq!(letter.verdict, Verdict::Permanent);
    /// ```
    pub fn new(item: T, error: impl Into<Failure>) -> Self {
        let error = error.into();
        Self {
            id: Key::new(Identity::random()),
            key: None,
            position: None,
            originals: Vec::new(),
            item,
            verdict: error.verdict(),
            error,
            node: String::new(),
            index: 0,
            attempts: 1,
            time: SystemTime::now(),
        }
    }

    /// The same letter about another form of the item.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> DeadLetter<U> {
        DeadLetter {
            id: self.id,
            key: self.key,
            position: self.position,
            originals: self.originals,
            item: change(self.item),
            error: self.error,
            verdict: self.verdict,
            node: self.node,
            index: self.index,
            attempts: self.attempts,
            time: self.time,
        }
    }
}
