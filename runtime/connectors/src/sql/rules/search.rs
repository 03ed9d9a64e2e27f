//! Chooses the parts in which a batch that has bad rows is written. It does no I/O.
//!
//! Rows go in their order, so each meets the table as it would have if all were sent singly. A part
//! is about as long as the latest runs of good rows, so a bad row costs a few statements and no row is
//! sent often. A row is blamed only when a statement with no other row has failed.

use std::collections::BTreeMap;
use std::ops::Range;

use steadline::{Failure, Verdict};

use crate::Error;

/// The rows of a batch that have failed. Those that failed together share a failure, and count as one.
pub(super) type Failed = BTreeMap<usize, Failure>;

/// A statement that has failed because of one of its rows, and has been undone.
#[derive(Debug)]
pub struct Refusal {
    /// Which of the given rows it had. Those before them are written, and those after were not sent.
    pub rows: Range<usize>,
    /// What the database answered.
    pub error: Error,
}

#[derive(Clone)]
pub(super) struct Search<'a> {
    rows: &'a [usize],
    /// The places in `rows` at which a part may end, if that is not everywhere.
    cuts: &'a [usize],
    /// Whether the rows after a bad one are written.
    goes_on: bool,
    /// How many rows are written or have failed.
    pub(super) done: usize,
    /// How many of the next rows are known to hold a bad one, or 0.
    suspects: usize,
    /// The database has said which row it refused, so a long part costs no more statements.
    is_named: bool,
    /// The good rows since the last bad one, and a moving average of such runs.
    run: usize,
    usual_run: usize,
    pub(super) failed: Failed,
}

impl<'a> Search<'a> {
    pub(super) fn new(rows: &'a [usize], cuts: &'a [usize], goes_on: bool) -> Self {
        Self {
            rows,
            cuts,
            goes_on,
            done: 0,
            suspects: 0,
            is_named: false,
            run: 0,
            usual_run: 0,
            failed: Failed::new(),
        }
    }

    /// The rows to send next.
    pub(super) fn part(&self) -> Option<&'a [usize]> {
        // A database keeps each size of statement prepared, so there are few.
        let rounded = |size: usize| 1 << size.max(1).ilog2();
        let size = match (self.suspects, self.is_named) {
            (0, true) => rounded(4 * self.run.max(self.usual_run)),
            (0, false) => rounded(self.run.max(self.usual_run)),
            (suspects, true) => (suspects - 1).max(1),
            (suspects, false) => rounded(suspects / 2),
        };
        let end = self.cut_near(self.done + size).min(self.rows.len());
        Some(&self.rows[self.done..end]).filter(|it| !it.is_empty())
    }

    /// Rows between two cuts are parted only once they are known to hold a bad one.
    fn cut_near(&self, end: usize) -> usize {
        let (before, after) = self
            .cuts
            .split_at(self.cuts.partition_point(|&it| it < end));
        let narrows = |cut: &&usize| self.suspects == 0 || **cut < self.done + self.suspects;
        let earlier = before.last().filter(|&&it| it > self.done);
        *after.first().filter(narrows).or(earlier).unwrap_or(&end)
    }

    pub(super) fn note_written(&mut self, count: usize) {
        self.done += count;
        self.run += count;
        self.suspects = self.suspects.saturating_sub(count);
    }

    /// `named` is the place in the part of the row that the error points at. It is taken as a guess.
    pub(super) fn note_refused(&mut self, Refusal { rows, error }: Refusal, named: Option<usize>) {
        // A guess within a guess could gain one row at a time.
        let named = named.filter(|it| self.suspects == 0 && rows.contains(it));
        let was_alone = rows.len() == 1 && self.part().is_some_and(|it| it.len() == 1);
        if !was_alone {
            self.is_named = named.is_some() || rows.len() == 1;
        }
        self.note_written(rows.start);
        if rows.len() == 1 {
            self.give_up(self.done + 1, error);
            self.usual_run = self.usual_run.midpoint(std::mem::take(&mut self.run));
        } else {
            self.suspects = named.map_or(rows.end, |it| it + 1) - rows.start;
        }
    }

    /// Fails the rows up to this place, and unless it goes on, the rest.
    pub(super) fn give_up(&mut self, end: usize, error: Error) {
        self.fail(end, error.clone());
        if !self.goes_on {
            // These were never sent, so they are not in doubt.
            self.fail(usize::MAX, error.with_verdict(Verdict::Permanent));
        }
    }

    fn fail(&mut self, end: usize, error: Error) {
        let failure = Failure::from(error);
        let rows = &self.rows[self.done..end.min(self.rows.len())];
        self.failed
            .extend(rows.iter().map(|&row| (row, failure.clone())));
        (self.done, self.suspects) = (self.done + rows.len(), 0);
    }

    /// The rows that have been written since it was as `earlier`.
    pub(super) fn written_since(&self, earlier: &Self) -> Vec<usize> {
        let rows = self.rows[earlier.done..self.done].iter().copied();
        rows.filter(|row| !self.failed.contains_key(row)).collect()
    }
}
