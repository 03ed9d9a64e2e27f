//! Which rows a job with a checkpoint has committed.
//!
//! The database is ahead of the checkpoint file, so a resumed job sends rows that are there already.
//! Each batch therefore stores its rows' places in its own transaction, and the next run leaves those
//! out. The highest place would not do: an item that was a dead letter may now succeed.
//!
//! A batch's record is deleted once the checkpoint on disk has passed it. Batches are numbered in the
//! order of their commits, so a database that has lost some is noticed too. The database
//! also keeps how far they have been deleted, so an older checkpoint is noticed as well.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use steadline::checkpoint::{Place, Resume};
use steadline::{Context, Failure};
use tokio::task::yield_now;

use super::attempts::housekeep;
use super::sink::Rows;
use super::{Engine, Problem};
use crate::Error;
use crate::kit::lock;

const ROWS_IN_A_TURN: usize = 4096;

/// Whose records these are.
pub(crate) struct Sink {
    pub(crate) job: String,
    pub(crate) node: String,
}

/// What earlier runs have committed.
pub(crate) struct Found {
    pub(crate) spans: Vec<Span>,
    /// Records have been deleted that this run's checkpoint has not passed.
    pub(crate) is_behind: bool,
}

/// The places of one batch.
pub(crate) struct Record {
    /// The watermark on disk. A record whose `until` is no higher is of no more use.
    pub(crate) passed: i64,
    pub(crate) until: i64,
    pub(crate) spans: Vec<Span>,
}

pub(super) struct Places {
    resume: Resume,
    sink: Sink,
    earlier: Arc<Spans>,
    at_least_once: bool,
    /// Rows that an earlier run wrote in a place where another has now come, each by the ordinal of
    /// that place and its own digest.
    displaced: Mutex<HashSet<(u64, i64)>>,
    /// The number of the last batch that is known to be committed.
    committed: Arc<AtomicI64>,
}

impl Places {
    pub(super) async fn load<E: Engine>(
        db: &E,
        resume: Resume,
        node: &str,
        at_least_once: bool,
    ) -> Result<Self, Failure> {
        let sink = Sink {
            job: resume.job().to_owned(),
            node: node.to_owned(),
        };
        let from = resume.resumed_at().cast_signed();
        let found = housekeep(db, async |tx| {
            match E::load_places(tx, &sink, from).await? {
                found if found.is_behind && !at_least_once => {
                    Err(Problem::OlderCheckpoint.fatal().into())
                }
                found => Ok(found),
            }
        });
        let Found { spans, is_behind } = found.await?;

        let key = format!("{} sink {node}", E::NAME);
        let committed = resume.saved(&key)?.filter(|_| !is_behind);
        let committed = Arc::new(AtomicI64::new(committed.unwrap_or(0)));
        let saved = committed.clone();
        resume.on_save(key, move |_| Ok(saved.load(Ordering::Acquire)));
        Ok(Self {
            resume,
            sink,
            earlier: Arc::new(Spans::merging(spans)),
            at_least_once,
            displaced: Mutex::default(),
            committed,
        })
    }

    /// Tells whether an earlier run has committed a row for the item in a place, or for a part of it.
    pub(super) fn recogniser(&self) -> impl Fn(Place) -> bool + use<> {
        let earlier = self.earlier.clone();
        move |place| {
            let whole = (place.part == Some(0)).then(|| Span::of_whole(&place));
            (Span::of_place(&place).iter().chain(&whole)).any(|it| earlier.around(it).is_some())
        }
    }

    /// Those rows of `batch` that no earlier run has committed.
    ///
    /// A row may differ from the one that was written in its place, as a time does. But if that one
    /// comes in another place of the same item, a flatten has changed its order, and places say nothing.
    pub(super) fn unwritten(&self, batch: &impl Rows, cx: &Context) -> Result<Vec<usize>, Error> {
        if self.earlier.0.is_empty() {
            return Ok(Vec::from_iter(0..batch.count()));
        }
        let (mut unwritten, mut changed) = (Vec::new(), Vec::new());
        let mut displaced = lock(&self.displaced);
        for (row, place) in cx.places().enumerate() {
            match Span::of_place(&place).and_then(|it| self.earlier.around(&it)) {
                None => unwritten.push(row),
                Some(span) => {
                    let Some(other) = span.row().filter(|&it| it != digest(batch, row)) else {
                        continue;
                    };
                    if self.at_least_once {
                        unwritten.push(row);
                    } else {
                        displaced.insert((place.ordinal, other));
                        changed.push(row);
                    }
                }
            }
        }
        let has_moved =
            |&row: &usize| displaced.contains(&(cx.place(row).ordinal, digest(batch, row)));
        match !displaced.is_empty() && unwritten.iter().chain(&changed).any(has_moved) {
            true => Err(Problem::PartsMoved.fatal()),
            false => Ok(unwritten),
        }
    }

    /// It yields now and then, so that it can be made while the rows are being written.
    pub(super) async fn record_of(
        &self,
        batch: &impl Rows,
        cx: &Context,
        rows: &[usize],
    ) -> Record {
        let (mut spans, mut until) = (Vec::<Span>::new(), 0);
        for (count, &row) in (1..).zip(rows) {
            if count % ROWS_IN_A_TURN == 0 {
                yield_now().await;
            }
            let place = cx.place(row);
            let Some(span) = Span::of_place(&place) else {
                continue;
            };
            until = until.max(span.ordinals.end);
            if span.part != 0 {
                spans.push(Span::of_whole(&place));
            }
            let span = span.wherever_it_may_come(|| digest(batch, row));
            if !spans.last_mut().is_some_and(|last| last.absorb(&span)) {
                spans.push(span);
            }
        }
        Record {
            passed: self.resume.saved_watermark().cast_signed(),
            until,
            spans: Spans::merging(spans).0,
        }
    }

    /// Stores the record of the rows that `tx` has written, and gives that batch's number.
    pub(super) async fn store<E: Engine>(
        &self,
        tx: &E::Tx,
        record: &Record,
    ) -> Result<i64, Failure> {
        let known = self.committed.load(Ordering::Acquire);
        match E::record_places(tx, &self.sink, record).await? {
            batch if batch > known => Ok(batch),
            _ => Err(Problem::CommitsLost.fatal().into()),
        }
    }

    pub(super) fn note_committed(&self, batch: i64) {
        self.committed.fetch_max(batch, Ordering::AcqRel);
    }

    /// Forgets the batches of a job that has nothing left to write, and any job that is long gone.
    pub(super) async fn clear<E: Engine>(&self, db: &E) -> Result<(), Failure> {
        let end = self.resume.saved_watermark().cast_signed();
        Ok(housekeep(db, async |tx| E::clear_places(tx, &self.sink, end).await).await?)
    }
}

/// It is negative, unlike any ordinal.
fn digest(batch: &impl Rows, row: usize) -> i64 {
    batch.digest(row).cast_signed() | i64::MIN
}

/// The places with one part and consecutive ordinals. A batch of plain items is a single span.
pub(crate) struct Span {
    pub(crate) part: i64,
    pub(crate) ordinals: Range<i64>,
}

impl Span {
    #[inline]
    fn of_place(place: &Place) -> Option<Self> {
        let ordinal = place.ordinal.cast_signed();
        Some(Self {
            part: place.part?.cast_signed(),
            ordinals: ordinal..ordinal + 1,
        })
    }

    /// Says that some part of the source's item has a row. No place has this part: digests are odd.
    fn of_whole(place: &Place) -> Self {
        let ordinal = place.ordinal.cast_signed();
        Self {
            part: 2,
            ordinals: ordinal..ordinal + 1,
        }
    }

    /// A part other than 0 is a digest of the item's identity, so it names the item by itself. Rows
    /// that are added to a live source, and the items of other sources, can push it back any distance.
    ///
    /// No ordinal is negative, so the start is free to hold the digest of the row itself.
    fn wherever_it_may_come(mut self, row: impl FnOnce() -> i64) -> Self {
        if self.part != 0 {
            self.ordinals = row()..i64::MAX;
        }
        self
    }

    /// Grows to cover `next`, if that starts within it or at its end.
    #[inline]
    fn absorb(&mut self, next: &Self) -> bool {
        let reach = self.ordinals.start..=self.ordinals.end;
        let touch = next.part == self.part && reach.contains(&next.ordinals.start);
        if touch {
            self.ordinals.end = self.ordinals.end.max(next.ordinals.end);
        }
        touch
    }

    fn row(&self) -> Option<i64> {
        Some(self.ordinals.start).filter(|it| it.is_negative())
    }

    fn start(&self) -> (i64, i64) {
        (self.part, self.ordinals.start)
    }
}

/// Spans in order, no two of which touch.
struct Spans(Vec<Span>);

impl Spans {
    fn merging(mut spans: Vec<Span>) -> Self {
        spans.sort_unstable_by_key(Span::start);
        spans.dedup_by(|next, span| span.absorb(next));
        Self(spans)
    }

    fn around(&self, place: &Span) -> Option<&Span> {
        let before = &self.0[..self.0.partition_point(|span| span.start() <= place.start())];
        (before.last()).filter(|it| it.part == place.part && place.ordinals.end <= it.ordinals.end)
    }
}
