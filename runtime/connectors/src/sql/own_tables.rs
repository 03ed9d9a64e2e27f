//! The tables of [tokens](super::rules::tokens) and [places](super::rules::places), in SQL that any
//! backend takes.
//!
//! A sink's row in `steadline_sinks` is the lock on its records in `steadline_places`. Other writers'
//! rows are found with a plain `SELECT` and then deleted by their keys, since a `DELETE` that
//! searched for them would wait for every commit in flight.

use std::sync::Arc;

use steadline::Verdict;

use super::Transaction;
use super::backend::{Answer, Database, OnConflict, Target, Value};
use super::rules::Problem;
use super::rules::places::{Found, Record, Sink, Span};
use super::rules::tokens::Token;
use crate::Error;

const DAY: i64 = 24 * 60 * 60;

/// Creates a table unless it is there. `columns` has `TEXT` and `BLOB` for the dialect's types. The
/// name of one more column states the table's format.
async fn ensure<D: Database>(
    tx: &Transaction<D>,
    name: &'static str,
    columns: &str,
    key: &str,
) -> Result<(), Error> {
    // `IF NOT EXISTS` alone needs the right to create even when there is nothing to do.
    let probe = format!("SELECT * FROM {name} LIMIT 0");
    let found = match tx.ask(&probe, &[]).await {
        Err(error) if error.verdict() == Verdict::Permanent => {
            let (dialect, options) = (D::DIALECT, D::DIALECT.table_options);
            let columns = columns
                .replace("TEXT", dialect.text)
                .replace("BLOB", dialect.blob);
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {name} ({columns}, format_1 INT, PRIMARY KEY ({key})) {options}"
            );
            tx.ask(&create, &[]).await?;
            tx.ask(&probe, &[]).await?
        }
        found => found?,
    };
    match found.columns.iter().any(|it| it.name == "format_1") {
        true => Ok(()),
        false => Err(Problem::Format(name).fatal()),
    }
}

/// Adds a row unless its key is there. Either way it waits for any other writer of that row.
async fn add<D: Database>(
    tx: &Transaction<D>,
    table: &str,
    columns: &[&str],
    values: &[Value<'_>],
) -> Result<(), Error> {
    let target = Target {
        schema: None,
        table: table.to_owned(),
        columns: columns.iter().map(|&it| it.to_owned()).collect(),
        on_conflict: OnConflict::Ignore,
    };
    tx.insert(
        &Arc::new(target),
        Arc::new(values.iter().copied().collect()),
    )
    .await
}

/// The first value of an answer, or 0 if it has no row.
fn number(answer: Answer) -> i64 {
    match answer.values.iter().next() {
        Some(Value::Integer(number)) => number,
        _ => 0,
    }
}

/// `tx` must not have begun, since `CREATE TABLE` may commit.
pub(super) async fn prepare_tokens<D: Database>(tx: &Transaction<D>) -> Result<(), Error> {
    let columns = "writer TEXT NOT NULL, number BIGINT NOT NULL DEFAULT 0, used_at BIGINT";
    ensure(tx, "steadline_tokens", columns, "writer").await?;
    let expired = format!(
        "FROM steadline_tokens WHERE used_at < {} - {}",
        D::DIALECT.now,
        2 * DAY
    );
    let writers = tx
        .ask(&format!("SELECT writer {expired} LIMIT 100"), &[])
        .await?;
    for writer in writers.values.iter() {
        tx.ask(&format!("DELETE {expired} AND writer = ?"), &[writer])
            .await?;
    }
    Ok(())
}

/// Writes `token`; `false` if an earlier transaction has committed it.
pub(super) async fn claim<D: Database>(tx: &Transaction<D>, token: &Token) -> Result<bool, Error> {
    let (writer, number) = (Value::from(&*token.writer), Value::from(token.number));
    let update = format!(
        "UPDATE steadline_tokens SET number = ?, used_at = {} WHERE writer = ? AND number < ?",
        D::DIALECT.now
    );
    let values = [number, writer, number];
    // To update a row that is missing would lock the gap in which other new writers belong.
    if token.number > 1 && tx.ask(&update, &values).await?.changed == 1 {
        return Ok(true);
    }
    add(tx, "steadline_tokens", &["writer"], &[writer]).await?;
    Ok(tx.ask(&update, &values).await?.changed == 1)
}

/// As [`prepare_tokens`].
pub(super) async fn prepare_places<D: Database>(tx: &Transaction<D>) -> Result<(), Error> {
    // `passed` is how far its records have been deleted.
    let sinks = "job TEXT NOT NULL, sink TEXT NOT NULL, batches BIGINT NOT NULL DEFAULT 0,
        passed BIGINT NOT NULL DEFAULT 0, written_at BIGINT";
    ensure(tx, "steadline_sinks", sinks, "job, sink").await?;
    // `reach` is the highest end among its spans, each of which is three little-endian numbers.
    let places = "job TEXT NOT NULL, sink TEXT NOT NULL, batch BIGINT NOT NULL,
        kept_until BIGINT NOT NULL, reach BIGINT NOT NULL, spans BLOB NOT NULL";
    ensure(tx, "steadline_places", places, "job, sink, batch").await
}

const OF_SINK: &str = "WHERE job = ? AND sink = ?";

fn key(sink: &Sink) -> [Value<'_>; 2] {
    [(&*sink.job).into(), (&*sink.node).into()]
}

/// Locks the sink's row, counts `batches` more, and notes that the checkpoint has `passed` so far.
async fn advance<D: Database>(
    tx: &Transaction<D>,
    sink: &Sink,
    batches: i64,
    passed: i64,
) -> Result<(), Error> {
    let update = format!(
        "UPDATE steadline_sinks SET batches = batches + ?, written_at = {},
            passed = CASE WHEN passed < ? THEN ? ELSE passed END {OF_SINK}",
        D::DIALECT.now
    );
    let [job, node] = key(sink);
    let values = [batches.into(), passed.into(), passed.into(), job, node];
    tx.ask(&update, &values).await.map(drop)
}

pub(super) async fn load<D: Database>(
    tx: &Transaction<D>,
    sink: &Sink,
    from: i64,
) -> Result<Found, Error> {
    let [job, node] = key(sink);
    // The run that was killed may have a commit in flight, which holds this row.
    add(tx, "steadline_sinks", &["job", "sink"], &[job, node]).await?;
    advance(tx, sink, 0, 0).await?;
    let passed = format!("SELECT passed FROM steadline_sinks {OF_SINK}");
    let is_behind = number(tx.ask(&passed, &[job, node]).await?) > from;

    let (ahead, values) = (
        format!("{OF_SINK} AND kept_until > ?"),
        [job, node, from.into()],
    );
    let keep = format!("UPDATE steadline_places SET kept_until = reach {ahead}");
    tx.ask(&keep, &values).await?;
    let records = tx
        .ask(
            &format!("SELECT spans FROM steadline_places {ahead}"),
            &values,
        )
        .await?;
    let mut spans = Vec::new();
    for record in records.values.iter() {
        let Value::Blob(bytes) = record else {
            return Err(Problem::Format("steadline_places").fatal());
        };
        let span = |numbers: &[[u8; 8]; 3]| {
            let [part, start, end] = numbers.map(i64::from_le_bytes);
            Span {
                part,
                ordinals: start..end,
            }
        };
        spans.extend(bytes.as_chunks().0.as_chunks().0.iter().map(span));
    }
    Ok(Found { spans, is_behind })
}

pub(super) async fn record<D: Database>(
    tx: &Transaction<D>,
    sink: &Sink,
    record: &Record,
) -> Result<i64, Error> {
    let (
        [job, node],
        Record {
            passed,
            until,
            spans,
        },
    ) = (key(sink), record);
    advance(tx, sink, 1, *passed).await?;
    let batches = format!("SELECT batches FROM steadline_sinks {OF_SINK}");
    let batch = number(tx.ask(&batches, &[job, node]).await?);
    let delete = format!("DELETE FROM steadline_places {OF_SINK} AND kept_until <= ?");
    tx.ask(&delete, &[job, node, (*passed).into()]).await?;

    let reach = spans.iter().map(|it| it.ordinals.end).max().unwrap_or(0);
    let numbers = spans
        .iter()
        .flat_map(|it| [it.part, it.ordinals.start, it.ordinals.end]);
    let spans = Vec::from_iter(numbers.flat_map(i64::to_le_bytes));
    let insert = "INSERT INTO steadline_places (job, sink, batch, kept_until, reach, spans)
        VALUES (?, ?, ?, ?, ?, ?)";
    let values = [
        job,
        node,
        batch.into(),
        (*until).into(),
        reach.into(),
        Value::Blob(&spans),
    ];
    tx.ask(insert, &values).await?;
    Ok(batch)
}

pub(super) async fn clear<D: Database>(
    tx: &Transaction<D>,
    sink: &Sink,
    end: i64,
) -> Result<(), Error> {
    advance(tx, sink, 0, end).await?;
    tx.ask(
        &format!("DELETE FROM steadline_places {OF_SINK}"),
        &key(sink),
    )
    .await?;
    let gone = format!(
        "SELECT job FROM steadline_sinks GROUP BY job HAVING max(written_at) < {} - {} LIMIT 100",
        D::DIALECT.now,
        90 * DAY
    );
    let jobs = tx.ask(&gone, &[]).await?;
    for job in jobs.values.iter() {
        tx.ask("DELETE FROM steadline_sinks WHERE job = ?", &[job])
            .await?;
        tx.ask("DELETE FROM steadline_places WHERE job = ?", &[job])
            .await?;
    }
    Ok(())
}
