//! The table of [places](crate::sql::rules::places).
//!
//! The record with the number 0 says how far the others have been deleted.

use futures_util::future::try_join;
use steadline::Failure;
use tokio_postgres::types::ToSql;

use super::sql::OwnTable;
use super::transaction::Transaction;
use crate::sql::rules::places::{Found, Record, Sink, Span};

const TABLE: OwnTable = OwnTable {
    name: "steadline_places",
    columns: "job text, sink text, batch bigint, PRIMARY KEY (job, sink, batch),
        written_at timestamptz NOT NULL DEFAULT now(), until bigint NOT NULL,
        parts bigint[] NOT NULL, starts bigint[] NOT NULL, ends bigint[] NOT NULL",
    index: None,
};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))";

/// The items that the checkpoint has not passed come again, so their records must last until then:
/// to the end of the job, for an item that may come at any ordinal.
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

pub(super) async fn load(tx: &Transaction, sink: &Sink, from: i64) -> Result<Found, Failure> {
    let values: [&(dyn ToSql + Sync); _] = [&sink.job, &sink.node, &from];
    TABLE.ensure(tx).await?;
    // The run that was killed may have a commit in flight, which holds this lock.
    tx.execute(LOCK, &values[..2]).await?;
    let is_behind = tx.query_one_scalar(IS_BEHIND, &values).await?;
    tx.execute(KEEP, &values).await?;
    let rows = tx.query(LOAD, &values).await?;
    let spans = rows.iter().map(span_of).collect::<Result<_, _>>()?;
    Ok(Found { spans, is_behind })
}

pub(super) async fn record(tx: &Transaction, sink: &Sink, record: &Record) -> Result<i64, Failure> {
    let Record {
        passed,
        until,
        spans,
    } = record;
    let column = |field: fn(&Span) -> i64| spans.iter().map(field).collect::<Vec<_>>();
    let (parts, starts) = (column(|it| it.part), column(|it| it.ordinals.start));
    let ends = column(|it| it.ordinals.end);
    let values: [&(dyn ToSql + Sync); _] =
        [&sink.job, &sink.node, passed, until, &parts, &starts, &ends];

    let (lock, record) = try_join(tx.prepare_cached(LOCK), tx.prepare_cached(RECORD)).await?;
    let (_, row) = try_join(
        tx.execute(&lock, &values[..2]),
        tx.query_one(&record, &values),
    )
    .await?;
    Ok(row.try_get(0)?)
}

pub(super) async fn clear(tx: &Transaction, sink: &Sink, end: i64) -> Result<(), Failure> {
    tx.execute(CLEAR, &[&sink.job, &sink.node, &end]).await?;
    Ok(())
}

fn span_of(row: &super::Row) -> Result<Span, tokio_postgres::Error> {
    Ok(Span {
        part: row.try_get(0)?,
        ordinals: row.try_get(1)?..row.try_get(2)?,
    })
}
