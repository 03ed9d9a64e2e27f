//! Which rows a job with a checkpoint has committed.
//!
//! The database is ahead of the checkpoint file, so a resumed job sends rows that are there already.
//! Each batch therefore stores its rows' places in its own transaction, and the next run leaves those
//! out. The highest place would not do: an item that was a dead letter may now succeed.
//!
//! A batch's record is deleted once the checkpoint on disk has passed it. Batches are numbered in the
//! order of their commits, so a database that has lost some is noticed too.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use futures_util::future::try_join;
use steadline::Failure;
use steadline::checkpoint::{Place, Resume};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::error::Problem;
use super::sql::OwnTable;
use super::transaction::Transaction;

const TABLE: OwnTable = OwnTable {
    name: "steadline_places",
    columns: "job text, sink text, batch bigint, PRIMARY KEY (job, sink, batch),
        written_at timestamptz NOT NULL DEFAULT now(), until bigint NOT NULL,
        parts bigint[] NOT NULL, starts bigint[] NOT NULL, ends bigint[] NOT NULL",
};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))";

/// The items that the checkpoint has not passed come again, so their records must last until then:
/// to the end of the job, for an item that may come [at any ordinal](Span::wherever_it_may_come).
const KEEP: &str = "UPDATE steadline_places SET until = (SELECT max(it) FROM unnest(ends) AS it)
    WHERE job = $1 AND sink = $2 AND until > $3";

const LOAD: &str = "SELECT unnest(parts), unnest(starts), unnest(ends) FROM steadline_places
    WHERE job = $1 AND sink = $2 AND until > $3";

const RECORD: &str = "
    WITH passed AS (DELETE FROM steadline_places WHERE job = $1 AND sink = $2 AND until <= $3)
    INSERT INTO steadline_places (job, sink, batch, until, parts, starts, ends)
    SELECT $1, $2, coalesce(max(batch), 0) + 1, $4, $5, $6, $7
    FROM steadline_places WHERE job = $1 AND sink = $2
    RETURNING batch";

const CLEAR: &str = "DELETE FROM steadline_places WHERE job = $1 AND sink = $2 OR job IN (
    SELECT job FROM steadline_places GROUP BY job HAVING max(written_at) < now() - interval '90 days')";

pub(super) struct Places {
    resume: Resume,
    sink: String,
    earlier: Spans,
    /// The number of the last batch that is known to be committed.
    committed: Arc<AtomicI64>,
}

impl Places {
    pub(super) async fn load(db: &Postgres, resume: Resume, sink: &str) -> Result<Self, Failure> {
        let (job, from) = (resume.job(), resume.resumed_at().cast_signed());
        let spans = db.housekeep(async |tx| {
            TABLE.ensure(tx).await?;
            // The run that was killed may have a commit in flight, which holds this lock.
            tx.execute(LOCK, &[&job, &sink]).await?;
            tx.execute(KEEP, &[&job, &sink, &from]).await?;
            let rows = tx.query(LOAD, &[&job, &sink, &from]).await?;
            Ok(rows.iter().map(Span::of_row).collect::<Result<_, _>>()?)
        });
        let earlier = Spans::merging(spans.await?);

        let key = format!("postgres sink {sink}");
        let committed = Arc::new(AtomicI64::new(resume.saved(&key)?.unwrap_or(0)));
        let saved = committed.clone();
        resume.on_save(key, move |_| Ok(saved.load(Ordering::Acquire)));
        Ok(Self {
            resume,
            sink: sink.to_owned(),
            earlier,
            committed,
        })
    }

    /// Whether an earlier run committed the item at `place`.
    pub(super) fn has(&self, place: &Place) -> bool {
        Span::of_place(place).is_some_and(|span| self.earlier.cover(&span))
    }

    /// Stores `places` with the batch that `tx` has written, and gives that batch's number.
    pub(super) async fn record(&self, tx: &Transaction, places: &[Place]) -> Result<i64, Failure> {
        let spans = places.iter().filter_map(Span::of_place);
        let until = spans.clone().map(|it| it.ordinals.end).max().unwrap_or(0);
        let Spans(spans) = Spans::merging(spans.map(Span::wherever_it_may_come).collect());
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

    /// Forgets a job that has nothing left to write, and any that was abandoned long ago.
    pub(super) async fn clear(&self, db: &Postgres) -> Result<(), Failure> {
        let job = self.resume.job();
        db.housekeep(async |tx| Ok(tx.execute(CLEAR, &[&job, &self.sink]).await?))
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
    fn wherever_it_may_come(mut self) -> Self {
        if self.part != 0 {
            self.ordinals = 0..i64::MAX;
        }
        self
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

    fn cover(&self, place: &Span) -> bool {
        let before = &self.0[..self.0.partition_point(|span| span.start() <= place.start())];
        (before.last())
            .is_some_and(|it| it.part == place.part && place.ordinals.end <= it.ordinals.end)
    }
}
