//! A table's settings, on its way to being a sink.

use steadline::{BatchSinkNode, Node};
use tokio_postgres::IsolationLevel;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::batch_size;
use super::rows::{Computed, Mapping, Values};
use super::sink::{Settings, TableSink};
use super::sql::{quote, quote_all};
use super::writer::Target;
use crate::sql::rules::sink::OnConflict;

/// A table, on its way to being a sink. Made by [`Postgres::table`].
///
/// Unless its `batch` is set, the sink writes 5,000 rows at a time, and more while `COPY` is quick. A
/// batch also closes at 8 MiB.
/// When the server refuses a row, the batch is written in parts, and only that row fails.
///
/// A value is of a Rust type that the driver takes for its column, or is a string, which the server
/// reads as that column's type.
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
/// let store = db.table("cities").upsert(["id"], ["id", "name"], |it: &City| [&it.id, &it.name]);
/// Pipeline::iter(cities).to(store).run().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Table<C = ()> {
    db: Postgres,
    schema: Option<String>,
    name: String,
    at_least_once: bool,
    computed: C,
}

impl Table {
    pub(super) fn new(db: &Postgres, name: &str) -> Self {
        Self {
            // A stricter level would hide other batches' places, and a sink reads nothing else.
            db: (db.with_isolation(IsolationLevel::ReadCommitted)).with_tokens(),
            schema: None,
            name: name.to_owned(),
            at_least_once: false,
            computed: (),
        }
    }
}

impl<C> Table<C> {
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

    /// Accepts rows that cannot be recognised when they come again, and so may be written twice.
    ///
    /// Those are a broker's messages in a job with no store, the rows that come after a `.batch`, and
    /// all rows of a job with an aggregate, a join or `take`. Without this, such a job is refused
    /// unless a unique index keeps out the repeats.
    pub fn at_least_once(mut self) -> Self {
        self.at_least_once = true;
        self
    }

    /// Also writes `column`, with a value that is worked out from the item and so cannot be borrowed
    /// from it. `value` may be called more than once for an item.
    ///
    /// ```no_run
    /// # struct Line { id: i64, count: i64, cents: i64 }
    /// # fn example(db: steadline_connectors::postgres::Postgres) {
    /// let store = db
    ///     .table("lines")
    ///     .computed("total", |it: &Line| it.count * it.cents)
    ///     .insert(["id"], |it| [&it.id]);
    /// # }
    /// ```
    pub fn computed<T, V>(
        self,
        column: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Table<Computed<T>>
    where
        V: ToSql, // PostgreSQL has no `u64` or `usize`: give an `i64`.
        C: Into<Computed<T>>,
    {
        Table {
            db: self.db,
            schema: self.schema,
            name: self.name,
            at_least_once: self.at_least_once,
            computed: self.computed.into().and(column, value),
        }
    }

    /// Adds a row for each item.
    pub fn insert<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>>
    where
        C: Into<Computed<T>>,
    {
        self.sink(OnConflict::Fail, columns, values)
    }

    /// Adds a row for each item, except where that would break a unique constraint.
    pub fn insert_or_ignore<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>>
    where
        C: Into<Computed<T>>,
    {
        self.sink(OnConflict::Ignore, columns, values)
    }

    /// Adds a row for each item, or updates the one with the same `key`, which names those of the
    /// `columns` that make up a unique index. Of several items with one key, the last wins.
    pub fn upsert<'a, T: Sync + 'static, const N: usize>(
        self,
        key: impl AsRef<[&'a str]>,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>>
    where
        C: Into<Computed<T>>,
    {
        let (key, version) = (quote_all(key.as_ref()), None);
        self.sink(OnConflict::Update { key, version }, columns, values)
    }

    /// As [`upsert`](Self::upsert), but an item never replaces a row that has a higher value in the
    /// column `version`, so items may come in any order.
    ///
    /// Of two with the same version, the last wins. NULL is older than any version.
    pub fn upsert_newer<'a, T: Sync + 'static, const N: usize>(
        self,
        key: impl AsRef<[&'a str]>,
        version: &str,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>>
    where
        C: Into<Computed<T>>,
    {
        let (key, version) = (quote_all(key.as_ref()), Some(quote(version)));
        self.sink(OnConflict::Update { key, version }, columns, values)
    }

    fn sink<T: Sync + 'static, const N: usize>(
        self,
        on_conflict: OnConflict,
        columns: [&str; N],
        values: Values<T, N>,
    ) -> BatchSinkNode<TableSink<T, N>>
    where
        C: Into<Computed<T>>,
    {
        let has_dotted_name = self.schema.is_none() && self.name.contains('.');
        let (table, name) = match self.schema {
            Some(schema) => (
                format!("{}.{}", quote(&schema), quote(&self.name)),
                format!("{schema}.{}", self.name),
            ),
            None => (quote(&self.name), self.name),
        };
        let computed = self.computed.into();
        let columns = columns
            .into_iter()
            .chain(computed.names.iter().map(|it| &**it));
        let settings = Settings {
            db: self.db,
            target: Target {
                table,
                columns: columns.map(quote).collect(),
                on_conflict,
            },
            mapping: Mapping { values, computed },
            has_dotted_name,
            at_least_once: self.at_least_once,
        };
        let node = Node::batch_sink(name, batch_size::MOST, TableSink::new(settings));
        if self.at_least_once {
            node.at_least_once()
        } else {
            node
        }
    }
}
