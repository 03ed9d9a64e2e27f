//! A connection that is out of the pool. It goes back only once its transaction is seen to end.

use std::sync::Arc;
use std::{fmt, mem};

use deadpool::managed::Object;
use steadline::Verdict;
use tokio::sync::Mutex;

use super::backend::{
    Access, Answer, Connection, Database, Decode, Refusal, Target, Value, Values,
};
use super::pool::Opener;
use super::rules::Problem;
use super::{Param, Row};
use crate::Error;

/// An open transaction. Its statements take `?` for each parameter.
///
/// Once one has failed, the rest fail too and nothing is committed. Databases differ in how much of
/// a transaction an error undoes, so to go on could commit a part of the work.
pub struct Transaction<D: Database>(Mutex<Held<D>>);

struct Held<D: Database> {
    connection: Option<Object<Opener<D>>>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Before the transaction, or after it.
    Idle,
    Open,
    Failed,
    /// A statement of the work has ended it.
    Ended,
    /// A call is being made, or was cut off.
    Busy,
}

impl<D: Database> Transaction<D> {
    /// Runs a statement, and gives the number of rows that it changed.
    ///
    /// # Errors
    ///
    /// The database's error. Pass it on with `?`, so that the call can be repeated if that is safe.
    pub async fn execute(
        &self,
        statement: &str,
        parameters: &[&dyn Param<D>],
    ) -> Result<u64, Error> {
        Ok(self
            .run(statement, encode(parameters)?, Answer::up_to(0))
            .await?
            .changed)
    }

    /// Gives all the rows of a query.
    ///
    /// # Errors
    ///
    /// As [`execute`](Self::execute).
    pub async fn query(
        &self,
        query: &str,
        parameters: &[&dyn Param<D>],
    ) -> Result<Vec<Row<D>>, Error> {
        let answer = Arc::new(
            self.run(query, encode(parameters)?, Answer::up_to(usize::MAX))
                .await?,
        );
        Ok((0..answer.rows())
            .map(|number| Row::new(answer.clone(), number))
            .collect())
    }

    /// Gives the only row of a query.
    ///
    /// # Errors
    ///
    /// As [`execute`](Self::execute), or `Permanent` if there is none or more than one.
    pub async fn query_one(
        &self,
        query: &str,
        parameters: &[&dyn Param<D>],
    ) -> Result<Row<D>, Error> {
        let answer = Arc::new(
            self.run(query, encode(parameters)?, Answer::up_to(0))
                .await?,
        );
        let row = (answer.rows() == 1).then(|| Row::new(answer, 0));
        row.ok_or_else(|| Error::new(Verdict::Permanent, "the query did not give exactly one row"))
    }

    /// Gives the first value in the only row of a query.
    ///
    /// # Errors
    ///
    /// As [`query_one`](Self::query_one) and [`Row::try_get`].
    pub async fn query_one_scalar<V: 'static>(
        &self,
        query: &str,
        parameters: &[&dyn Param<D>],
    ) -> Result<V, Error>
    where
        D: Decode<V>,
    {
        self.query_one(query, parameters).await?.try_get(0)
    }

    pub(super) fn new(connection: Object<Opener<D>>) -> Self {
        Self(Mutex::new(Held {
            connection: Some(connection),
            phase: Phase::Idle,
        }))
    }

    pub(super) async fn begin(&self, access: Access) -> Result<(), Error> {
        let mut held = self.0.lock().await;
        held.phase = Phase::Busy;
        held.connection().begin(access).await?;
        held.phase = Phase::Open;
        Ok(())
    }

    /// Runs a statement of our own.
    pub(super) async fn ask(&self, statement: &str, values: &[Value<'_>]) -> Result<Answer, Error> {
        self.run(
            statement,
            values.iter().copied().collect(),
            Answer::up_to(usize::MAX),
        )
        .await
    }

    pub(super) async fn run(
        &self,
        statement: &str,
        values: Values,
        answer: Answer,
    ) -> Result<Answer, Error> {
        let mut held = self.0.lock().await;
        let before = held.start()?;
        let result = held.connection().run(statement, values, answer).await;
        held.finish(before, result)
    }

    pub(super) async fn insert(
        &self,
        target: &Arc<Target>,
        rows: Arc<Values>,
    ) -> Result<(), Error> {
        let mut held = self.0.lock().await;
        let before = held.start()?;
        let result = held.connection().insert(target, rows).await;
        held.finish(before, result)
    }

    pub(super) async fn try_insert(
        &self,
        target: &Arc<Target>,
        rows: Arc<Values>,
    ) -> Result<Option<Refusal>, Error> {
        let mut held = self.0.lock().await;
        let before = held.start()?;
        let result = held.connection().try_insert(target, rows).await;
        match result {
            Ok(Some(Refusal { error, .. }))
                if error.verdict() != Verdict::Permanent || !D::is_about_a_row(&error) =>
            {
                held.finish(before, Err(error))
            }
            Ok(Some(_)) => {
                held.phase = before;
                result
            }
            _ => held.finish(before, result),
        }
    }

    pub(super) async fn check(&self, target: &Arc<Target>) -> Result<(), Error> {
        let mut held = self.0.lock().await;
        let before = held.start()?;
        let result = held.connection().check(target).await;
        held.finish(before, result)
    }

    /// Fails as `Transient` if the commit may have landed.
    pub(super) async fn commit(self) -> Result<(), Error> {
        let mut held = self.0.into_inner();
        let error = match held.start() {
            Err(error) => error,
            Ok(_) => match held.connection().commit().await {
                Ok(()) => {
                    held.phase = Phase::Idle;
                    return Ok(());
                }
                Err(error) if error.verdict() == Verdict::Transient => return Err(error),
                Err(error) => {
                    held.phase = Phase::Failed;
                    error
                }
            },
        };
        held.roll_back().await;
        Err(error)
    }

    /// Whether the database confirmed it.
    pub(super) async fn roll_back(self) -> bool {
        self.0.into_inner().roll_back().await
    }
}

impl<D: Database> Held<D> {
    fn connection(&mut self) -> &mut D::Connection {
        self.connection.as_mut().expect("it is held until the drop")
    }

    /// Gives the phase for [`finish`](Self::finish) to go back to.
    fn start(&mut self) -> Result<Phase, Error> {
        match self.phase {
            Phase::Idle | Phase::Open => Ok(mem::replace(&mut self.phase, Phase::Busy)),
            Phase::Failed | Phase::Busy => Err(Problem::RolledBack.error(Verdict::Permanent)),
            Phase::Ended => Err(Problem::EndedByWork.error(Verdict::Unknown)),
        }
    }

    fn finish<T>(&mut self, before: Phase, result: Result<T, Error>) -> Result<T, Error> {
        self.phase = match &result {
            _ if before == Phase::Idle => Phase::Idle,
            Ok(_) if self.connection().is_in_transaction() => Phase::Open,
            Err(error) if error.verdict() != Verdict::Unknown => Phase::Failed,
            _ => Phase::Ended,
        };
        match self.phase {
            Phase::Ended => result.and(Err(Problem::EndedByWork.error(Verdict::Unknown))),
            _ => result,
        }
    }

    async fn roll_back(&mut self) -> bool {
        let before = mem::replace(&mut self.phase, Phase::Busy);
        if before == Phase::Busy || self.connection().roll_back().await.is_err() {
            return false;
        }
        self.phase = Phase::Idle;
        before != Phase::Ended
    }
}

impl<D: Database> Drop for Held<D> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        if let Some(pool) = Object::pool(&connection).filter(|_| connection.is_broken()) {
            // The idle ones are likely to share its fault, and each would cost an attempt.
            pool.retain(|_, _| false);
        }
        if self.phase != Phase::Idle || connection.is_broken() {
            drop(Object::take(connection));
        }
    }
}

fn encode<D>(parameters: &[&dyn Param<D>]) -> Result<Values, Error> {
    let mut values = Values::default();
    for &parameter in parameters {
        parameter.push_to(&mut values)?;
    }
    Ok(values)
}

impl<D: Database> fmt::Debug for Transaction<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
