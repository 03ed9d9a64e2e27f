//! One connection. SQLite blocks, so each call runs on one of tokio's threads for that.

use std::ops::Range;
use std::sync::Arc;

use rusqlite::types::ToSqlOutput;
use rusqlite::{InterruptHandle, MAIN_DB, OpenFlags, Params, ffi, params_from_iter};
use steadline::Verdict;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use super::Backend;
use super::error::judge;
use super::values::{from_driver, to_driver};
use crate::Error;
use crate::sql::backend::{Access, Answer, Column, Connection, Refusal, Target, Values};

/// How many values one `INSERT` has, or one row if that has more. Longer ones are no quicker.
const VALUES: usize = 512;

pub struct Session {
    /// It is away during a call, and is closed at the end of one that was cut off.
    connection: Option<rusqlite::Connection>,
    interrupt: InterruptHandle,
    writer: Arc<Mutex<()>>,
    /// Held from the start of a transaction that may write to its end.
    turn: Option<OwnedMutexGuard<()>>,
    /// The next call begins a transaction, which saves that a trip to another thread and back.
    begins: bool,
}

impl Session {
    pub(super) async fn open(backend: &Backend) -> Result<Self, Error> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, backend.creates);
        let (path, busy_timeout) = (backend.path.clone(), backend.busy_timeout);
        let connection = blocking(move || {
            let connection = rusqlite::Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(busy_timeout)?;
            connection.set_prepared_statement_cache_capacity(64);
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")?;
            Ok(connection)
        });
        let connection = connection.await?.map_err(judge)?;
        Ok(Self {
            interrupt: connection.get_interrupt_handle(),
            connection: Some(connection),
            writer: backend.writer.clone(),
            turn: None,
            begins: false,
        })
    }

    async fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let connection = self.connection.take().ok_or_else(lost)?;
        let begins = std::mem::take(&mut self.begins);
        let call = move || {
            // A transaction that reads first cannot wait for the right to write.
            let begun = connection.execute_batch(if begins { "BEGIN IMMEDIATE" } else { "" });
            (begun.and_then(|()| work(&connection)), connection)
        };
        let (result, connection) = blocking(call).await?;
        self.connection = Some(connection);
        result.map_err(judge)
    }

    async fn end(&mut self, statement: &'static str) -> Result<(), Error> {
        self.call(|it| it.execute_batch(statement)).await?;
        self.turn = None;
        Ok(())
    }
}

impl Connection for Session {
    async fn begin(&mut self, access: Access) -> Result<(), Error> {
        if access == Access::Read {
            // It takes no lock and reads nothing, so it does not block.
            let connection = self.connection.as_ref().ok_or_else(lost)?;
            return connection.execute_batch("BEGIN").map_err(judge);
        }
        self.turn = Some(self.writer.clone().lock_owned().await);
        self.begins = true;
        match access {
            Access::Sink => Ok(()),
            _ => self.call(|_| Ok(())).await,
        }
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.end("COMMIT").await
    }

    async fn roll_back(&mut self) -> Result<(), Error> {
        let connection = self.connection.as_ref().ok_or_else(lost)?;
        // Some errors end the transaction themselves.
        if connection.is_autocommit() {
            (self.turn, self.begins) = (None, false);
            return Ok(());
        } else if self.turn.is_none() {
            // A read only lets go of its lock.
            return connection.execute_batch("ROLLBACK").map_err(judge);
        }
        self.end("ROLLBACK").await
    }

    async fn run(&mut self, sql: &str, values: Values, answer: Answer) -> Result<Answer, Error> {
        let (sql, is_a_read) = (
            sql.to_owned(),
            self.is_in_transaction() && self.turn.is_none(),
        );
        let answer = self.call(move |connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            if is_a_read && !statement.readonly() {
                return Ok(None);
            }
            let before = connection.total_changes();
            let mut answer = fetch(&mut statement, &values, answer)?;
            // After any other kind of statement, it is still that of the last write.
            if connection.total_changes() != before {
                answer.changed = connection.changes();
            }
            Ok(Some(answer))
        });
        (answer.await?)
            .ok_or_else(|| Error::new(Verdict::Permanent, "a read cannot write; use `commit`"))
    }

    async fn try_insert(
        &mut self,
        target: &Arc<Target>,
        rows: Arc<Values>,
    ) -> Result<Option<Refusal>, Error> {
        let target = target.clone();
        let refusal = self
            .call(move |it| insert(it, &target, &rows, true))
            .await?;
        match refusal {
            // `ON CONFLICT ROLLBACK` ends the transaction.
            Some(it) if !self.is_in_transaction() => Err(it.error),
            refusal => Ok(refusal),
        }
    }

    async fn insert(&mut self, target: &Arc<Target>, rows: Arc<Values>) -> Result<(), Error> {
        let target = target.clone();
        let refusal = self
            .call(move |it| insert(it, &target, &rows, false))
            .await?;
        refusal.map_or(Ok(()), |it| Err(it.error))
    }

    async fn check(&mut self, target: &Arc<Target>) -> Result<(), Error> {
        let insert = target.insert::<Backend>(1);
        let check = self.call(move |connection| {
            connection.prepare(&insert)?;
            let read_only = ffi::Error::new(ffi::SQLITE_READONLY);
            match connection.is_readonly(MAIN_DB)? {
                true => Err(rusqlite::Error::SqliteFailure(read_only, None)),
                false => Ok(()),
            }
        });
        check.await
    }

    fn is_in_transaction(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|it| !it.is_autocommit())
    }

    fn is_broken(&self) -> bool {
        self.connection.is_none()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A statement that was cut off would keep its lock until it had finished.
        self.interrupt.interrupt();
    }
}

/// Stops at the first statement that fails. It takes a savepoint to `undo` that, since `ON CONFLICT FAIL`
/// keeps what a statement has done so far.
fn insert(
    connection: &rusqlite::Connection,
    target: &Target,
    values: &Values,
    undo: bool,
) -> rusqlite::Result<Option<Refusal>> {
    let guard = |statement| match undo && !connection.is_autocommit() {
        true => connection.prepare_cached(statement)?.execute([]),
        false => Ok(0),
    };
    let (width, mut from) = (target.columns.len(), 0);
    // What is left over goes a row at a time, so that there are only two statements.
    for count in [(VALUES / width).max(1), 1] {
        let statements = (values.count() / width - from) / count;
        if statements == 0 {
            continue;
        }
        let mut statement = connection.prepare_cached(&target.insert::<Backend>(count))?;
        for _ in 0..statements {
            let rows = from..from + count;
            guard("SAVEPOINT part")?;
            if let Err(error) =
                statement.execute(parameters(values, from * width..rows.end * width))
            {
                guard("ROLLBACK TO part")?;
                guard("RELEASE part")?;
                let error = judge(error);
                return Ok(Some(Refusal { rows, error }));
            }
            guard("RELEASE part")?;
            from = rows.end;
        }
    }
    Ok(None)
}

fn fetch(
    statement: &mut rusqlite::Statement<'_>,
    values: &Values,
    mut answer: Answer,
) -> rusqlite::Result<Answer> {
    let mut rows = statement.query(parameters(values, 0..values.count()))?;
    let columns = |statement: &rusqlite::Statement<'_>| {
        let column = |name: &str| Column {
            name: name.to_owned(),
            order: Some("any"),
        };
        Vec::from_iter(statement.column_names().map(column))
    };
    while !answer.is_full()
        && let Some(row) = rows.next()?
    {
        // They are known only after the first step, which prepares it again if its table has changed.
        if answer.columns.is_empty() {
            answer.columns = columns(row.as_ref());
        }
        for place in 0..answer.columns.len() {
            answer.values.push(from_driver(row.get_ref(place)?));
        }
    }
    drop(rows);
    answer.columns = columns(statement);
    Ok(answer)
}

fn parameters(values: &Values, range: Range<usize>) -> impl Params {
    params_from_iter(
        values
            .slice(range)
            .map(|it| ToSqlOutput::Borrowed(to_driver(it))),
    )
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work).await.map_err(|_| lost())
}

fn lost() -> Error {
    Error::new(Verdict::Transient, "a call to SQLite did not finish")
}
