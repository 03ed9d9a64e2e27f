//! The text of records that can each be parsed alone, for the source's task to [make](super::block) items of.

use std::path::Path;
use std::sync::Arc;

use super::{BLOCK_BYTES, Block, Entry, MADE_AT_ONCE, Unmade};

pub(crate) type FromText<T> = fn(&str) -> Entry<T>;

pub(super) struct Texts<T> {
    all: String,
    records: Vec<Record>,
    /// How many of them have been made.
    made: usize,
    parse: FromText<T>,
    path: Arc<Path>,
}

struct Record {
    start: usize,
    end: usize,
    line: u64,
    position: u64,
}

impl<T: 'static> Texts<T> {
    pub(super) fn new(parse: FromText<T>, path: Arc<Path>) -> Self {
        Self {
            all: String::with_capacity(BLOCK_BYTES as usize + (4 << 10)),
            records: Vec::new(),
            made: 0,
            parse,
            path,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, text: &str, line: u64, position: u64) {
        let start = self.all.len();
        self.all.push_str(text);
        self.records.push(Record {
            start,
            end: self.all.len(),
            line,
            position,
        });
    }

    /// Makes them all now, for a record that must come after them.
    pub(super) fn make_all(&mut self, block: &mut Block<T>) {
        while self.make_some(block) {}
    }

    /// Says whether any are left.
    fn make_some(&mut self, block: &mut Block<T>) -> bool {
        for record in self.records[self.made..].iter().take(MADE_AT_ONCE) {
            let text = &self.all[record.start..record.end];
            match (self.parse)(text) {
                Ok(item) => block.push(item, record.position),
                Err(problem) => {
                    let error = problem.of_item(&self.path, Some(record.line));
                    block.reject(text.to_owned(), error, record.position);
                }
            }
            self.made += 1;
        }
        self.made < self.records.len()
    }

    pub(super) fn into_unmade(mut self) -> Option<Unmade<T>> {
        Some(Unmade {
            end: self.records[self.made..].last()?.position,
            count: self.records.len() - self.made,
            make: Box::new(move |block| Ok(self.make_some(block))),
        })
    }
}
