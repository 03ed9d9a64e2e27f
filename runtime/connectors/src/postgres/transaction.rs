//! A connection that is out of the pool. It goes back only once its transaction is seen to end.

use std::fmt;
use std::ops::Deref;

use deadpool::managed::Object;
use steadline::Verdict;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Statement, ToStatement};

use super::error::{Judge, error};
use super::pool::{Opener, retire_after};
use super::row::{Exact, Row};
use super::session::Session;
use crate::Error;
use crate::sql::rules::{self, Problem};

/// An open transaction. It has the query methods of the driver's [`Client`].
pub struct Transaction {
    connection: Option<Object<Opener>>,
    /// Whether there may be a statement that should be cancelled.
    cancels: bool,
}

/// A [unit of work](rules::Work) on a [`Transaction`].
pub trait Work<'a, T>: rules::Work<'a, T, Transaction> {}

impl<'a, T, W: rules::Work<'a, T, Transaction>> Work<'a, T> for W {}

impl Transaction {
    pub(super) fn new(connection: Object<Opener>) -> Self {
        Self {
            connection: Some(connection),
            cancels: true,
        }
    }

    /// Prepares `query` once for each connection, which saves a round trip on every later use.
    /// Behind a pooler such as PgBouncer, it is once for each transaction.
    ///
    /// # Errors
    ///
    /// As [`Client::prepare`].
    pub async fn prepare_cached(&self, query: &str) -> Result<Statement, tokio_postgres::Error> {
        self.session().prepare(query, &[]).await
    }

    /// Fails as `Transient` if the commit may have landed.
    pub(super) async fn commit(mut self) -> Result<(), Error> {
        // A cancelled commit stops waiting for its replicas, and yet stands.
        self.cancels = false;
        // `COMMIT` alone reports success for a transaction that has failed or has already ended.
        let Err(failed) = self.end("SAVEPOINT steadline", "COMMIT").await else {
            return Ok(());
        };
        // A server that is going down can give any code, after the commit was written.
        let refusal = failed.answer().filter(|answer| {
            answer.parsed_severity() == Some(Severity::Error) && !failed.is_teardown()
        });
        let failed = match refusal.map(|answer| answer.code()) {
            None => return Err(failed.with_verdict(Verdict::Transient)),
            Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => error(Problem::RolledBack),
            Some(&SqlState::NO_ACTIVE_SQL_TRANSACTION) => {
                error(Problem::EndedByWork).with_verdict(Verdict::Unknown)
            }
            Some(_) => failed,
        };
        self.roll_back().await;
        Err(failed)
    }

    /// Whether the server confirmed it.
    pub(super) async fn roll_back(mut self) -> bool {
        self.end("ROLLBACK", "").await.is_ok()
    }

    /// Ends a transaction whose work has failed, and says whether the server confirmed that.
    pub(super) async fn abandon(mut self, error: &Error) -> bool {
        if error.is_teardown() {
            self.cancels = false;
            return false;
        } else if let (Verdict::Refused, Some(connection)) = (error.verdict(), &self.connection) {
            retire_after(error, connection);
        }
        self.roll_back().await
    }

    async fn end(&mut self, before: &str, after: &str) -> Result<(), Error> {
        let connection = self.connection.as_mut().expect("it ends once");
        (connection.session.end(before, after).await).map_err(error)?;
        self.connection = None;
        Ok(())
    }

    pub(super) fn session(&self) -> &Session {
        let connection = self.connection.as_ref();
        &connection.expect("it is not used after its end").session
    }
}

/// The driver's methods that give rows or values, with [`Row`]'s care for digits.
macro_rules! queries {
    ($($name:ident [$($generics:tt)*] ($statement:ty, $parameter:ty) -> $gives:ty = $convert:expr;)*) => {
        impl Transaction {$(
            #[doc = concat!("As [`Client::", stringify!($name), "`].")]
            pub async fn $name<$($generics)*>(
                &self,
                statement: &$statement,
                parameters: &[$parameter],
            ) -> Result<$gives, tokio_postgres::Error> {
                self.session().client.$name(statement, parameters).await.map($convert)
            }
        )*}
    };
}

type Value<'a> = &'a (dyn ToSql + Sync);

queries! {
    query [S: ?Sized + ToStatement] (S, Value<'_>) -> Vec<Row> = |it| it.into_iter().map(Row).collect();
    query_one [S: ?Sized + ToStatement] (S, Value<'_>) -> Row = Row;
    query_opt [S: ?Sized + ToStatement] (S, Value<'_>) -> Option<Row> = |it| it.map(Row);
    query_typed [] (str, (Value<'_>, Type)) -> Vec<Row> = |it| it.into_iter().map(Row).collect();
    query_typed_one [] (str, (Value<'_>, Type)) -> Row = Row;
    query_typed_opt [] (str, (Value<'_>, Type)) -> Option<Row> = |it| it.map(Row);
    query_scalar [T: FromSqlOwned, S: ?Sized + ToStatement + fmt::Debug] (S, Value<'_>) -> Vec<T> =
        |it| it.into_iter().map(Exact::into_inner).collect();
    query_one_scalar [T: FromSqlOwned, S: ?Sized + ToStatement + fmt::Debug] (S, Value<'_>) -> T =
        Exact::into_inner;
    query_opt_scalar [T: FromSqlOwned, S: ?Sized + ToStatement + fmt::Debug] (S, Value<'_>) -> Option<T> =
        |it| it.map(Exact::into_inner);
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.session().client
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let connection = self.connection.take().map(Object::take);
        if let Some(connection) = connection.filter(|_| self.cancels) {
            connection.session.cancel();
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
