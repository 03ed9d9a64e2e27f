//! Which rows a job with a checkpoint has committed.
//!
//! The database is ahead of the checkpoint file, so a resumed job sends rows that are there already.
//! Each batch therefore stores its rows' places in its own transaction, and the next run leaves those
//! out. The highest place would not do: an item that was a dead letter may now succeed.
//!
//! A batch's record is deleted once the checkpoint on disk has passed it. Batches are numbered in the
//! order of their commits, so a database that has lost some is noticed too. The record
//! with the number 0 says how far they have been deleted, so an older checkpoint is noticed as well.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::try_join;
use steadline::Failure;
use steadline::checkpoint::{Place, Resume};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::error::Problem;
use super::rows::Rows;
use super::sql::OwnTable;
use super::transaction::Transaction;
use super::{Postgres, lock};
use crate::Error;

const TABLE: OwnTable = OwnTable {
    name: "steadline_places",
    columns: "job text, sink text, batch bigint, PRIMARY KEY (job, sink, batch),
        written_at timestamptz NOT NULL DEFAULT now(), until bigint NOT NULL,
        parts bigint[] NOT NULL, starts bigint[] NOT NULL, ends bigint[] NOT NULL",
    index: None,
};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))";

/// The items that the checkpoint has not passed come again, so their records must last until then:
/// to the end of the job, for an item that may come [at any ordinal](Span::wherever_it_may_come).
const KEEP: &str = "UPDATE steadline_places SET until = (SELECT max(it) FROM unnest(ends) AS it)
    WHERE job = $1 AND sink = $2 AND until > $3 AND batch > 0";

const IS_BEHIND: &str = "SELECT EXISTS (SELECT FROM steadline_places
    WHERE job = $1 AND sink = $2 AND until > $3 AND batch = 0)";

const LOAD: &str = "SELECT unnest(parts), unnest(starts), unnest(ends) FROM steadline_places
    WHERE job = $1 AND sink = $2 AND until > $3";

/// Deletes the records that the checkpoint has passed, at `$3`, or that meet a further condition.
macro_rules! pass {
    ($($more:literal)?) => {
        concat!(
            "WITH passed AS (DELETE FROM steadline_places
                WHERE job = $1 AND sink = $2 AND batch > 0 AND (until <= $3", $($more,)? ")),
            noted AS (INSERT INTO steadline_places AS old VALUES ($1, $2, 0, now(), $3, '{}', '{}', '{}')
                ON CONFLICT (job, sink, batch) DO UPDATE SET until = $3, written_at = now()
                WHERE old.until < $3) "
        )
    };
}

const RECORD: &str = concat!(
    pass!(),
    "INSERT INTO steadline_places (job, sink, batch, until, parts, starts, ends)
    SELECT $1, $2, coalesce(max(batch), 0) + 1, $4, $5, $6, $7
    FROM steadline_places WHERE job = $1 AND sink = $2
    RETURNING batch"
);

const CLEAR: &str = concat!(
    pass!(" OR true"),
    "DELETE FROM steadline_places WHERE job <> $1 AND job IN (SELECT job FROM steadline_places
        GROUP BY job HAVING max(written_at) < now() - interval '90 days')"
);

pub(super) struct Places {
    resume: Resume,
    sink: String,
    earlier: Spans,
    at_least_once: bool,
    /// Rows that an earlier run wrote in a place where another has now come, each by the ordinal of
    /// that place and its own digest.
    displaced: Mutex<HashSet<(u64, i64)>>,
    /// The number of the last batch that is known to be committed.
    committed: Arc<AtomicI64>,
}

impl Places {
    pub(super) async fn load(
        db: &Postgres,
        resume: Resume,
        sink: &str,
        at_least_once: bool,
    ) -> Result<Self, Failure> {
        let (job, from) = (resume.job(), resume.resumed_at().cast_signed());
        let found = db.housekeep(async |tx| {
            TABLE.ensure(tx).await?;
            // The run that was killed may have a commit in flight, which holds this lock.
            tx.execute(LOCK, &[&job, &sink]).await?;
            let is_behind = tx
                .query_one_scalar(IS_BEHIND, &[&job, &sink, &from])
                .await?;
            if is_behind && !at_least_once {
                return Err(Problem::OlderCheckpoint.into());
            }
            tx.execute(KEEP, &[&job, &sink, &from]).await?;
            let rows = tx.query(LOAD, &[&job, &sink, &from]).await?;
            let spans = rows.iter().map(Span::of_row).collect::<Result<_, _>>()?;
            Ok((Spans::merging(spans), is_behind))
        });
        let (earlier, is_behind) = found.await?;

        let key = format!("postgres sink {sink}");
        let committed = resume.saved(&key)?.filter(|_| !is_behind);
        let committed = Arc::new(AtomicI64::new(committed.unwrap_or(0)));
        let saved = committed.clone();
        resume.on_save(key, move |_| Ok(saved.load(Ordering::Acquire)));
        Ok(Self {
            resume,
            sink: sink.to_owned(),
            earlier,
            at_least_once,
            displaced: Mutex::default(),
            committed,
        })
    }

    /// Those rows of `batch` that no earlier run has committed.
    ///
    /// A row may differ from the one that was written in its place, as a time does. But if that one
    /// comes in another place of the same item, a flatten has changed its order, and places say nothing.
    pub(super) fn unwritten(
        &self,
        batch: &Rows<'_>,
        places: &[Place],
    ) -> Result<Vec<usize>, Error> {
        let (mut unwritten, mut changed) = (Vec::new(), Vec::new());
        let mut displaced = lock(&self.displaced);
        for (row, place) in places.iter().enumerate() {
            match Span::of_place(place).and_then(|it| self.earlier.around(&it)) {
                None => unwritten.push(row),
                Some(span) => {
                    let Some(other) = span.row().filter(|&it| it != batch.digest(row)) else {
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
            |&row: &usize| displaced.contains(&(places[row].ordinal, batch.digest(row)));
        match !displaced.is_empty() && unwritten.iter().chain(&changed).any(has_moved) {
            true => Err(Problem::PartsMoved.fatal()),
            false => Ok(unwritten),
        }
    }

    /// Stores the places of the `rows` that `tx` has written, and gives that batch's number.
    pub(super) async fn record(
        &self,
        tx: &Transaction,
        batch: &Rows<'_>,
        places: &[Place],
        rows: &[usize],
    ) -> Result<i64, Failure> {
        let spans = (rows.iter()).filter_map(|&row| Some((Span::of_place(&places[row])?, row)));
        let until = spans.clone().map(|it| it.0.ordinals.end).max().unwrap_or(0);
        let spans = spans.map(|(span, row)| span.wherever_it_may_come(|| batch.digest(row)));
        let Spans(spans) = Spans::merging(spans.collect());
        let column = |field: fn(&Span) -> i64| spans.iter().map(field).collect::<Vec<_>>();
        let (parts, starts) = (column(|it| it.part), column(|it| it.ordinals.start));
        let ends = column(|it| it.ordinals.end);
        let (job, passed) = (
            self.resume.job(),
            self.resume.saved_watermark().cast_signed(),
        );
        let values: [&(dyn ToSql + Sync); _] =
            [&job, &self.sink, &passed, &until, &parts, &starts, &ends];

        let known = self.committed.load(Ordering::Acquire);
        let (lock, record) = try_join(tx.prepare_cached(LOCK), tx.prepare_cached(RECORD)).await?;
        let (_, row) = try_join(
            tx.execute(&lock, &values[..2]),
            tx.query_one(&record, &values),
        )
        .await?;
        match row.try_get(0)? {
            batch if batch > known => Ok(batch),
            _ => Err(Problem::CommitsLost.into()),
        }
    }

    pub(super) fn note_committed(&self, batch: i64) {
        self.committed.fetch_max(batch, Ordering::AcqRel);
    }

    /// Forgets the batches of a job that has nothing left to write, and any job that is long gone.
    pub(super) async fn clear(&self, db: &Postgres) -> Result<(), Failure> {
        let (job, end) = (
            self.resume.job(),
            self.resume.saved_watermark().cast_signed(),
        );
        db.housekeep(async |tx| Ok(tx.execute(CLEAR, &[&job, &self.sink, &end]).await?))
            .await?;
        Ok(())
    }
}

/// The places with one part and consecutive ordinals. A batch of plain items is a single span.
struct Span {
    part: i64,
    ordinals: Range<i64>,
}

impl Span {
    fn of_place(place: &Place) -> Option<Self> {
        let ordinal = place.ordinal.cast_signed();
        Some(Self {
            part: place.part?.cast_signed(),
            ordinals: ordinal..ordinal + 1,
        })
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

    fn row(&self) -> Option<i64> {
        Some(self.ordinals.start).filter(|it| it.is_negative())
    }

    fn of_row(row: &Row) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            part: row.try_get(0)?,
            ordinals: row.try_get(1)?..row.try_get(2)?,
        })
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
        spans.dedup_by(|next, span| {
            let touch = next.part == span.part && next.ordinals.start <= span.ordinals.end;
            if touch {
                span.ordinals.end = span.ordinals.end.max(next.ordinals.end);
            }
            touch
        });
        Self(spans)
    }

    fn around(&self, place: &Span) -> Option<&Span> {
        let before = &self.0[..self.0.partition_point(|span| span.start() <= place.start())];
        (before.last()).filter(|it| it.part == place.part && place.ordinals.end <= it.ordinals.end)
    }
}
