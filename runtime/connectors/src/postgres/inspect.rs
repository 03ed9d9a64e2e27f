//! What `cargo steadline` reads and changes in a store. To read, it takes no lock and creates nothing.

use steadline::checkpoint::inspect::Contents;
use steadline::store::Entry;

use super::{Error, Store, lease, letters, store};
use crate::dead_letters::inspect::{Found, Reader};
use crate::sql::rules::attempts::housekeep;

const STORE: &str = "SELECT id, checkpoint FROM steadline_stores WHERE name = $1";

const HEAD: &str = "SELECT result FROM steadline_journal WHERE store = $1 AND key = $2";

/// A run holds a lock on its number for as long as it lives.
const OPEN: &str = "SELECT key, is_running AND writer IN (
        SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted AND objsubid = 1
    ) FROM steadline_journal WHERE store = $1 AND result IS NULL AND settled_at IS NULL";

const MARK: &str = "INSERT INTO steadline_marks SELECT $1, unnest($2::text[])::uuid, $3
    ON CONFLICT (store, id) DO UPDATE SET is_applied = $3, marked_at = now()";

const PAGE_SIZE: i64 = 512;

#[doc(hidden)]
impl Store {
    /// `None` if no job has used it for a checkpoint or a journal.
    pub async fn contents(&self) -> Result<Option<Contents>, Error> {
        let (name, head) = (&self.name, Contents::head().to_be_bytes());
        let read = self.db.read(async |tx| {
            if !(lease::TABLE.exists(tx).await? && store::TABLES[0].exists(tx).await?) {
                return Ok(None);
            }
            let Some(row) = tx.query_opt(STORE, &[name]).await? else {
                return Ok(None);
            };
            let id: i32 = row.try_get(0)?;
            let runs: i64 = tx.query_one_scalar(store::COPIES, &[&id]).await?;
            let head = tx.query_opt(HEAD, &[&id, &&head[..]]).await?;
            let mut contents = Contents {
                runs: runs.try_into()?,
                checkpoint: row.try_get(1)?,
                head: head.map(|it| it.try_get(0)).transpose()?.map(Entry::Done),
                ..Contents::default()
            };
            for row in tx.query(OPEN, &[&id]).await? {
                let key = u128::from_be_bytes(row.try_get::<_, &[u8]>(0)?.try_into()?);
                match row.try_get(1)? {
                    true => contents.in_flight += 1,
                    false => contents.in_doubt.push(key),
                }
            }
            Ok(Some(contents))
        });
        read.await
    }

    /// Gives `each` its letters, or only the `Unknown` ones, until it says to stop.
    pub async fn read_letters(
        &self,
        only_unknown: bool,
        mut each: impl FnMut(Found<'_>) -> bool,
    ) -> Result<(), Error> {
        let (db, name) = (&self.db, &self.name);
        let past = db.read(async |tx| match letters::TABLES[0].exists(tx).await? {
            true => letters::past(tx, name).await.map(Some),
            false => Ok(None),
        });
        let Some(past) = past.await? else {
            return Ok(());
        };
        let (mut reader, mut after) = (Reader::new(past), 0_i64);
        loop {
            let from = after;
            let page = db.read(async |tx| {
                let (sql, last) = (letters::PAGE, i64::MAX);
                let rows = tx
                    .query(sql, &[name, &from, &last, &only_unknown, &PAGE_SIZE])
                    .await?;
                let letter = |row: &super::Row| Ok((row.try_get(0)?, row.try_get(1)?));
                rows.iter()
                    .map(letter)
                    .collect::<Result<Vec<(i64, String)>, _>>()
            });
            for (number, line) in page.await? {
                after = number;
                if !reader
                    .read(number.unsigned_abs(), line.as_bytes())
                    .is_none_or(&mut each)
                {
                    return Ok(());
                }
            }
            if after == from {
                return Ok(());
            }
        }
    }

    /// Records what became of the writes of these letters.
    pub async fn mark_letters(&self, ids: &[u128], is_applied: bool) -> Result<(), Error> {
        let (name, ids) = (
            &self.name,
            Vec::from_iter(ids.iter().map(|it| format!("{it:032x}"))),
        );
        housekeep(&self.db, async |tx| {
            letters::TABLES[2].ensure(tx).await?;
            Ok(tx.execute(MARK, &[name, &ids, &is_applied]).await?)
        })
        .await
        .map(drop)
    }
}
