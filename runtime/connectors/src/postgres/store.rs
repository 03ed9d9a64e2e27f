//! A job's checkpoint and journal, in tables that its copies can share.
//!
//! Each group of changes is one statement. An entry names the run that wrote it, and in which round,
//! so a round whose reply was lost can be made again and know its own entries.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use steadline::checkpoint::Checkpoint;
use steadline::store::{Change, Connection, Entry};
use steadline::{Failure, Key};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::error::{Problem, error};
use super::lease::{Held, Lease};
use super::sql::OwnTable;
use super::{Error, Postgres};

pub(super) const TABLES: [OwnTable; 2] = [
    OwnTable {
        name: "steadline_journal",
        columns: "store int, key bytea, PRIMARY KEY (store, key), writer bigint NOT NULL,
            round bigint NOT NULL, is_running boolean NOT NULL, result bytea, settled_at timestamptz",
        index: Some("(store, settled_at) WHERE settled_at IS NOT NULL"),
    },
    OwnTable {
        name: "steadline_counters",
        columns: "store int, key bytea, writer bigint, PRIMARY KEY (store, key, writer),
            round bigint NOT NULL, total bigint NOT NULL",
        index: None,
    },
];

/// An entry that was neither begun nor seen is one that another copy has begun this moment.
const APPLY: &str = "WITH
    begun AS (INSERT INTO steadline_journal SELECT $1, key, $2, $3, true
        FROM unnest($4::bytea[]) AS key ORDER BY key ON CONFLICT DO NOTHING RETURNING key),
    ended AS (INSERT INTO steadline_journal SELECT $1, key, $2, $3, false, result
        FROM unnest($5::bytea[], $6::bytea[]) AS it (key, result) ORDER BY key
        ON CONFLICT (store, key) DO UPDATE
        SET writer = $2, round = $3, is_running = false, result = excluded.result, settled_at = NULL),
    removed AS (DELETE FROM steadline_journal WHERE store = $1 AND key = ANY ($7) AND (writer = $2 OR $8)),
    settled AS (UPDATE steadline_journal SET settled_at = now() WHERE store = $1 AND key = ANY ($9)),
    others AS (SELECT unnest($4::bytea[] || $10::bytea[]) AS key EXCEPT SELECT key FROM begun)
    SELECT others.key, it.* FROM others LEFT JOIN LATERAL (
        SELECT is_running AND writer = $2 AND round = $3,
            CASE WHEN NOT is_running THEN false WHEN writer = $2 THEN true
                ELSE NOT pg_try_advisory_xact_lock_shared(writer) END, result
        FROM steadline_journal WHERE store = $1 AND key = others.key LIMIT 1
    ) AS it ON true";

/// Each run adds to a row of its own, which can tell a round that it has had.
const ADD: &str = "INSERT INTO steadline_counters AS old VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (store, key, writer) DO UPDATE SET round = $4, total = old.total + $5 WHERE old.round < $4";

const TOTAL: &str =
    "SELECT sum(total)::bigint FROM steadline_counters WHERE store = $1 AND key = $2";

const TRIM: &str = "DELETE FROM steadline_journal WHERE store = $1 AND key = ANY (ARRAY(
    SELECT key FROM steadline_journal WHERE store = $1 AND settled_at <= now() - make_interval(secs => $2)
    LIMIT 50000 FOR UPDATE SKIP LOCKED))";

const CLEAR: &str = "WITH counters AS (DELETE FROM steadline_counters WHERE store = $1)
    DELETE FROM steadline_journal WHERE store = $1";

pub(super) const COPIES: &str =
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND classid = 'steadline_stores'::regclass AND objid = $1::int::oid AND objsubid = 2";

/// A job's checkpoint, journal and dead letters in a database. Made by [`Postgres::store`].
///
/// ```no_run
/// # use steadline::Job;
/// # use steadline_connectors::postgres::Postgres;
/// # fn example(db: Postgres, nightly: Job, worker: Job) {
/// let nightly = nightly.checkpoint(db.store("nightly"));
/// // Any number of copies can share the store of a job that has no checkpoint.
/// let worker = worker.store(db.store("payments"));
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Store {
    pub(super) db: Postgres,
    pub(super) name: String,
    keep: Duration,
}

impl Store {
    pub(super) fn new(db: &Postgres, name: &str) -> Self {
        Self {
            db: db.with_isolation(super::IsolationLevel::ReadCommitted),
            name: name.to_owned(),
            keep: Duration::from_secs(60 * 60),
        }
    }

    /// How long an entry outlives the acknowledgement of its message; an hour unless set.
    pub fn keep(self, keep: Duration) -> Self {
        Self { keep, ..self }
    }

    /// Deletes the checkpoint and the journal, so that the job starts afresh. Its dead letters stay.
    ///
    /// # Errors
    ///
    /// If a run is using the store, or the database cannot be reached.
    pub async fn delete(&self) -> Result<(), Error> {
        let lease = Lease::take_soon(&self.db, &self.name, true, &TABLES)
            .await
            .map_err(error)?;
        let mut lease = lease.ok_or_else(|| Problem::StoreInUse.fatal())?;
        // In this order, since a checkpoint that has lost its journal is refused.
        let forget = "UPDATE steadline_stores SET checkpoint = NULL WHERE id = $1";
        for statement in [forget, CLEAR] {
            lease
                .run(async |it| execute(it, statement, &[&it.id]).await)
                .await?;
        }
        Ok(())
    }
}

impl From<Store> for Checkpoint {
    fn from(store: Store) -> Self {
        Self::in_store(store)
    }
}

impl steadline::store::Store for Store {
    type Connection = OpenStore;

    fn name(&self) -> String {
        format!("`{}` in PostgreSQL", self.name)
    }

    async fn open(&self, alone: bool) -> Result<Option<OpenStore>, Failure> {
        let lease = Lease::take(&self.db, &self.name, alone, &TABLES).await?;
        // The server has no interval that is much longer.
        let (keep, round) = (self.keep.as_secs_f64().min(1e10), 0);
        Ok(lease.map(|lease| OpenStore { lease, keep, round }))
    }
}

/// A [`Store`], while a run uses it.
pub struct OpenStore {
    lease: Lease,
    /// In seconds.
    keep: f64,
    round: i64,
}

type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

async fn execute(held: Held<'_>, statement: &str, values: Values<'_>) -> Result<u64, Failure> {
    let statement = held.session.prepare(statement, &[]).await?;
    Ok(held.session.client.execute(&statement, values).await?)
}

async fn query(held: Held<'_>, statement: &str, values: Values<'_>) -> Result<Vec<Row>, Failure> {
    let statement = held.session.prepare(statement, &[]).await?;
    Ok(held.session.client.query(&statement, values).await?)
}

impl Connection for OpenStore {
    async fn load(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let load = "SELECT checkpoint FROM steadline_stores WHERE id = $1";
        let rows = self
            .lease
            .run(async |it| query(it, load, &[&it.id]).await)
            .await?;
        Ok(rows.first().ok_or(Problem::StoreTaken)?.try_get(0)?)
    }

    async fn save(&mut self, checkpoint: Vec<u8>) -> Result<(), Failure> {
        let save = "UPDATE steadline_stores SET checkpoint = $2 WHERE id = $1";
        match self
            .lease
            .run(async |it| execute(it, save, &[&it.id, &checkpoint]).await)
            .await?
        {
            0 => Err(Problem::StoreTaken.into()),
            _ => Ok(()),
        }
    }

    async fn apply(&mut self, changes: Vec<(Key, Change)>) -> Result<Vec<Option<Entry>>, Failure> {
        let keys = Vec::from_iter(changes.iter().map(|it| it.0.as_u128().to_be_bytes()));
        let [mut read, mut begun, mut ended, mut removed, mut settled]: [Vec<&[u8]>; _] =
            Default::default();
        let mut results = Vec::new();
        for (key, (_, change)) in keys.iter().zip(&changes) {
            match change {
                Change::Read => read.push(key),
                Change::Begin => begun.push(key),
                Change::Remove => removed.push(key),
                Change::Settle => settled.push(key),
                Change::Doubt => {
                    ended.push(key);
                    results.push(None);
                }
                Change::Finish(result) => {
                    ended.push(key);
                    results.push(Some(result.as_slice()));
                }
            }
        }
        self.round += 1;
        let (writer, round, alone) = (self.lease.holder, self.round, self.lease.alone);
        let applied = self.lease.run(async |it| {
            // If an earlier attempt has removed an entry, another copy may have begun a new one.
            let any = alone || !it.is_repeat;
            let values: Values<'_> = &[
                &it.id, &writer, &round, &begun, &ended, &results, &removed, &any, &settled, &read,
            ];
            query(it, APPLY, values).await
        });
        let rows = applied.await?;

        let rows = (rows.iter()).map(|row| Ok((row.try_get::<_, &[u8]>(0)?, row)));
        let rows = rows.collect::<Result<HashMap<_, _>, Failure>>()?;
        let entry = |(key, (_, change)): (&[u8; 16], &(Key, Change))| {
            let Some(row) = rows.get(&key[..]) else {
                return Ok(None);
            };
            let (is_of_this_round, is_running) = (row.try_get(1)?, row.try_get(2)?);
            Ok(match (is_of_this_round, is_running, row.try_get(3)?) {
                (None, ..) => (*change == Change::Begin).then_some(Entry::Running),
                (Some(true), ..) => None,
                (_, _, Some(result)) => Some(Entry::Done(result)),
                (_, Some(true), _) => Some(Entry::Running),
                _ => Some(Entry::InDoubt),
            })
        };
        keys.iter().zip(&changes).map(entry).collect()
    }

    async fn trim(&mut self) -> Result<(), Failure> {
        // In parts, so that none outlasts an attempt.
        let keep = self.keep;
        while self
            .lease
            .run(async |it| execute(it, TRIM, &[&it.id, &keep]).await)
            .await?
            == 50_000
        {}
        Ok(())
    }

    async fn clear(&mut self) -> Result<(), Failure> {
        self.lease
            .run(async |it| execute(it, CLEAR, &[&it.id]).await)
            .await?;
        Ok(())
    }

    async fn add(&mut self, key: Key, amount: i64) -> Result<i64, Failure> {
        self.round += 1;
        let (key, writer, round) = (key.as_u128().to_be_bytes(), self.lease.holder, self.round);
        let added = self.lease.run(async |it| {
            execute(it, ADD, &[&it.id, &&key[..], &writer, &round, &amount]).await?;
            Ok(query(it, TOTAL, &[&it.id, &&key[..]]).await?[0].try_get(0)?)
        });
        Ok(added.await?)
    }

    async fn copies(&mut self) -> Result<u32, Failure> {
        let rows = self
            .lease
            .run(async |it| query(it, COPIES, &[&it.id]).await)
            .await?;
        Ok(rows[0].try_get::<_, i64>(0)?.try_into()?)
    }
}

impl fmt::Debug for OpenStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenStore").finish_non_exhaustive()
    }
}
