//! An item that failed, with the reason.

use std::time::SystemTime;

use crate::failure::{Failure, Verdict};

/// An item that a node gave up on. Any sink that takes this type can receive it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter<T> {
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
