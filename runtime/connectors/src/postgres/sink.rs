//! The sink: each batch is one transaction.

use std::fmt;
use std::sync::Arc;

use steadline::{
    BatchSink, BatchSinkNode, Context, EdgeError, Failure, Marked, Node, Setup, Verdict,
};
use tokio_postgres::IsolationLevel;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::copy::{Copier, OnConflict, Target};
use super::error::{Error, Problem};
use super::places::Places;
use super::sql::{quote, quote_all};

const BATCH: usize = 5_000;

/// A table, on its way to being a sink. Made by [`Postgres::table`].
///
/// The sink writes 5,000 rows at a time unless its `batch` is set. A batch that one row spoils is
/// split until that row is alone, and only it meets the node's `on_item_failure`.
///
/// ```no_run
/// # use steadline::Pipeline;
/// # use steadline_connectors::postgres::Postgres;
/// struct City {
///     id: i64,
///     name: String,
/// }
///
/// # async fn example(db: Postgres, cities: Vec<City>) -> Result<(), steadline::RunError> {
/// let store = db.table("cities").upsert(&["id"], ["id", "name"], |it: &City| [&it.id, &it.name]);
/// Pipeline::iter(cities).to(store).run().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Table {
    db: Postgres,
    schema: Option<String>,
    name: String,
    at_least_once: bool,
}

/// The values of an item's columns.
type Values<T, const N: usize> = fn(&T) -> [&(dyn ToSql + Sync); N];

impl Table {
    pub(super) fn new(db: &Postgres, name: &str) -> Self {
        Self {
            // A stricter level would hide other batches' places, and a sink reads nothing else.
            db: (db.with_isolation(IsolationLevel::ReadCommitted)).with_tokens(),
            schema: None,
            name: name.to_owned(),
            at_least_once: false,
        }
    }

    /// Looks for the table in this schema, not along the search path.
    pub fn in_schema(mut self, schema: &str) -> Self {
        self.schema = Some(schema.to_owned());
        self
    }

    /// Does without the table of [tokens](Postgres::with_tokens). A connection that is lost in the
    /// middle of a batch then fails that batch as `Unknown`.
    pub fn without_tokens(mut self) -> Self {
        self.db.uses_tokens = false;
        self
    }

    /// Accepts rows that a resumed job cannot recognise, and so may write again.
    ///
    /// Those are the rows that come after a `.batch`, and all rows of a job with an aggregate, a
    /// join or `take`. Without this, such a job is refused a checkpoint unless a unique index keeps
    /// out the repeats.
    pub fn at_least_once(mut self) -> Self {
        self.at_least_once = true;
        self
    }

    /// Adds a row for each item.
    pub fn insert<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>> {
        self.sink(OnConflict::Fail, columns, values)
    }

    /// Adds a row for each item, except where that would break a unique constraint.
    pub fn insert_or_ignore<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>> {
        self.sink(OnConflict::Ignore, columns, values)
    }

    /// Adds a row for each item, or updates the one with the same `key`, which names those of the
    /// `columns` that make up a unique index. Of several items with one key, the last wins.
    pub fn upsert<T: Sync + 'static, const N: usize>(
        self,
        key: &[&str],
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>> {
        let key = quote_all(key);
        self.sink(OnConflict::Update { key }, columns, values)
    }

    fn sink<T: Sync + 'static, const N: usize>(
        self,
        on_conflict: OnConflict,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>> {
        const { assert!(N > 0, "a sink needs at least one column") };
        let has_dotted_name = self.schema.is_none() && self.name.contains('.');
        let (table, name) = match self.schema {
            Some(schema) => (
                format!("{}.{}", quote(&schema), quote(&self.name)),
                format!("{schema}.{}", self.name),
            ),
            None => (quote(&self.name), self.name),
        };
        let target = Target {
            table,
            columns: quote_all(&columns),
            on_conflict,
        };
        let sink = TableSink {
            db: self.db,
            target: Arc::new(target),
            values,
            has_dotted_name,
            at_least_once: self.at_least_once,
            open: None,
        };
        Node::batch_sink(name, BATCH, sink)
    }
}

/// The body of a sink made from a [`Table`].
pub struct TableSink<T, const N: usize> {
    db: Postgres,
    target: Arc<Target>,
    values: Values<T, N>,
    has_dotted_name: bool,
    at_least_once: bool,
    open: Option<Arc<Open>>,
}

struct Open {
    copier: Copier,
    places: Option<Places>,
}

impl<T, const N: usize> TableSink<T, N> {
    /// The server's words for `"public.orders"` read as if the table `orders` were missing.
    fn explain(&self, error: EdgeError<Error>) -> Failure {
        let is_missing = error.get_ref().and_then(Error::sqlstate) == Some("42P01");
        match is_missing && self.has_dotted_name {
            true => Error::new(Problem::DottedTable(self.target.table.clone())).into(),
            false => error.into(),
        }
    }
}

impl<T: Sync + 'static, const N: usize> BatchSink for TableSink<T, N> {
    type Item = T;

    const SPLIT: bool = true;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let target = &*self.target;
        if let OnConflict::Update { key } = &target.on_conflict
            && (key.is_empty() || !key.iter().all(|it| target.columns.contains(it)))
        {
            let problem = "the key of an upsert must be one or more of its columns";
            return Err(Error::new(Problem::Setting(problem)).into());
        }
        let copier = self
            .db
            .read(async |tx| Ok(Copier::new(tx, target).await?))
            .await
            .map_err(|error| self.explain(error))?;
        let resume = setup.resume();
        let obscured_by = (resume.as_ref()).and_then(|it| it.places_obscured_by(setup.node()));
        if let Some(node) = obscured_by.filter(|_| !self.at_least_once) {
            let absorbs = self
                .db
                .read(async |tx| Ok(target.absorbs_repeats(tx).await?));
            if !absorbs.await? {
                return Err(Error::new(Problem::WouldRepeat(node.to_owned())).into());
            }
        }
        let places = match resume {
            Some(resume) => Some(Places::load(&self.db, resume, setup.node()).await?),
            None => None,
        };
        self.open = Some(Arc::new(Open { copier, places }));
        Ok(())
    }

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        let Open { copier, places } = self.open.as_deref().expect("a sink is opened first");
        let (db, policy, values) = (&self.db, &self.db.shared.resilience.batches, self.values);
        let Some(places) = places else {
            let copy = db.commit_under(policy, async |tx| {
                copier.write(tx, batch.iter().map(values)).await
            });
            return copy.await.map_err(blame);
        };

        let unwritten = cx
            .places()
            .zip(batch)
            .filter(|(place, _)| !places.has(place));
        let (new_places, items): (Vec<_>, Vec<_>) = unwritten.unzip();
        if items.is_empty() {
            return Ok(());
        }
        let copy = db.commit_under(policy, async |tx| {
            copier.write(tx, items.iter().copied().map(values)).await?;
            places.record(tx, &new_places).await
        });
        places.note_committed(copy.await.map_err(blame)?);
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            db: self.db.clone(),
            target: self.target.clone(),
            values: self.values,
            has_dotted_name: self.has_dotted_name,
            at_least_once: self.at_least_once,
            open: self.open.clone(),
        })
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        let open = self.open.take();
        match open.as_ref().and_then(|open| open.places.as_ref()) {
            Some(places) if completed => places.clear(&self.db).await,
            _ => Ok(()),
        }
    }
}

/// A dropped table or a revoked right is no row's fault, and must not turn the input into dead
/// letters.
fn blame(error: EdgeError<Error>) -> Failure {
    match error.verdict() {
        Verdict::Permanent if !error.get_ref().is_some_and(Error::is_about_a_row) => {
            Marked::new(error, Verdict::Fatal).into()
        }
        _ => error.into(),
    }
}

impl<T, const N: usize> fmt::Debug for TableSink<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableSink")
            .field(&self.target.table)
            .finish()
    }
}
