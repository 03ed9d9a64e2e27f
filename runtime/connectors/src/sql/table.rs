//! A table's settings, on its way to being a sink.

use std::fmt;
use std::sync::Arc;

use steadline::{BatchSinkNode, Node};

use super::backend::{Access, Database, OnConflict, Target};
use super::rules::sink::BATCH;
use super::sink::{Settings, TableSink};
use super::{Client, Param};

/// The values of an item's columns.
pub(super) type Lend<D, T, const N: usize> = fn(&T) -> [&dyn Param<D>; N];

type Compute<D, T> = Box<dyn Fn(&T, &mut dyn FnMut(&dyn Param<D>)) + Send + Sync>;

/// The columns that [`Table::computed`] has been given.
pub struct Computed<D, T>(pub(super) Vec<(String, Compute<D, T>)>);

impl<D, T> From<()> for Computed<D, T> {
    fn from((): ()) -> Self {
        Self(Vec::new())
    }
}

/// A table, on its way to being a sink. Made by [`Client::table`].
///
/// The sink writes 5,000 rows at a time unless its `batch` is set, and fewer if they come to 8 MiB.
/// When the database refuses a row, the batch is written in parts, and only that row fails.
#[must_use]
pub struct Table<D: Database, C = ()> {
    db: Client<D>,
    schema: Option<String>,
    name: String,
    at_least_once: bool,
    computed: C,
}

impl<D: Database> Table<D> {
    pub(super) fn new(db: &Client<D>, name: &str) -> Self {
        Self {
            db: Client {
                access: Access::Sink,
                ..db.with_tokens()
            },
            schema: None,
            name: name.to_owned(),
            at_least_once: false,
            computed: (),
        }
    }
}

impl<D: Database, C> Table<D, C> {
    /// Looks for the table in this schema, which MySQL calls a database.
    pub fn in_schema(mut self, schema: &str) -> Self {
        self.schema = Some(schema.to_owned());
        self
    }

    /// Does without the table of [tokens](Client::with_tokens). A connection that is lost in the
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
    pub fn computed<T, V: Param<D>>(
        self,
        column: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Table<D, Computed<D, T>>
    where
        C: Into<Computed<D, T>>,
    {
        let mut computed = self.computed.into();
        let compute = move |item: &T, take: &mut dyn FnMut(&dyn Param<D>)| take(&value(item));
        computed.0.push((column.to_owned(), Box::new(compute)));
        Table {
            db: self.db,
            schema: self.schema,
            name: self.name,
            at_least_once: self.at_least_once,
            computed,
        }
    }

    /// Adds a row for each item.
    pub fn insert<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Lend<D, T, N>,
    ) -> BatchSinkNode<TableSink<D, T, N>>
    where
        C: Into<Computed<D, T>>,
    {
        self.sink(OnConflict::Fail, columns, values)
    }

    /// Adds a row for each item, except where that would break a unique constraint.
    pub fn insert_or_ignore<T: Sync + 'static, const N: usize>(
        self,
        columns: [&str; N],
        values: Lend<D, T, N>,
    ) -> BatchSinkNode<TableSink<D, T, N>>
    where
        C: Into<Computed<D, T>>,
    {
        self.sink(OnConflict::Ignore, columns, values)
    }

    /// Adds a row for each item, or updates the one with the same `key`, which names those of the
    /// `columns` that make up a unique index. Of several items with one key, the last wins.
    pub fn upsert<'a, T: Sync + 'static, const N: usize>(
        self,
        key: impl AsRef<[&'a str]>,
        columns: [&str; N],
        values: Lend<D, T, N>,
    ) -> BatchSinkNode<TableSink<D, T, N>>
    where
        C: Into<Computed<D, T>>,
    {
        self.sink(update(key.as_ref(), None), columns, values)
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
        values: Lend<D, T, N>,
    ) -> BatchSinkNode<TableSink<D, T, N>>
    where
        C: Into<Computed<D, T>>,
    {
        self.sink(update(key.as_ref(), Some(version)), columns, values)
    }

    fn sink<T: Sync + 'static, const N: usize>(
        self,
        on_conflict: OnConflict,
        columns: [&str; N],
        lend: Lend<D, T, N>,
    ) -> BatchSinkNode<TableSink<D, T, N>>
    where
        C: Into<Computed<D, T>>,
    {
        let Self {
            db,
            schema,
            name: table,
            at_least_once,
            computed,
        } = self;
        let computed = computed.into();
        let name = (schema.as_ref()).map_or_else(|| table.clone(), |it| format!("{it}.{table}"));
        let columns = columns
            .into_iter()
            .chain(computed.0.iter().map(|(name, _)| &**name));
        let columns = columns.map(str::to_owned).collect();
        let target = Arc::new(Target {
            schema,
            table,
            columns,
            on_conflict,
        });
        let settings = Settings {
            db,
            target,
            lend,
            computed,
            at_least_once,
        };
        let node = Node::batch_sink(name, BATCH, TableSink::new(settings));
        if at_least_once {
            node.at_least_once()
        } else {
            node
        }
    }
}

fn update(key: &[&str], version: Option<&str>) -> OnConflict {
    OnConflict::Update {
        key: key.iter().map(|&name| name.to_owned()).collect(),
        version: version.map(str::to_owned),
    }
}

impl<D, T> fmt::Debug for Computed<D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|(name, _)| name))
            .finish()
    }
}

impl<D: Database, C> fmt::Debug for Table<D, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name).finish()
    }
}
