//! The statements for the [pages](crate::sql::rules::scan) of a query.
//!
//! `key > last` passes over a row whose key equals the last or holds a NULL. So each page looks for
//! both, with the server's own idea of equality, and a key that could lose rows fails the run.

use std::error::Error;
use std::pin::pin;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use steadline::{Failure, Identity};
use tokio_postgres::Statement;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::error::{Judge, Problem};
use super::sql::quote;
use super::transaction::Transaction;
use super::{Postgres, Row};
use crate::sql::rules::Problem::{KeyIsNull, KeyNotUnique, NoKeyColumn};
use crate::sql::rules::scan::{self, PAGE_BYTES, Page, Pages};

/// What the user asked for.
pub(super) struct Query {
    pub(super) text: String,
    pub(super) key: Vec<String>,
    pub(super) parameters: Vec<Box<dyn ToSql + Send + Sync>>,
    pub(super) page: usize,
}

/// A row's key. It is kept as the server sent it, which is exact for every type.
pub(super) type Key = Vec<Binary>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Binary(Vec<u8>);

/// Everything on which the meaning of a saved key depends.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    database: String,
    query: String,
    parameters: Vec<Option<Binary>>,
    key: Vec<(String, String)>,
}

pub(super) struct Keyset {
    pub(super) fingerprint: Fingerprint,
    from: String,
    /// The quoted names of the key's columns.
    names: Vec<String>,
    parameter_types: Vec<Type>,
    key_types: Vec<Type>,
}

/// The rows of a query whose keys are not above `until`.
pub(super) struct Range<'a> {
    pub(super) keyset: &'a Keyset,
    pub(super) query: &'a Query,
    pub(super) until: Option<Key>,
}

impl Pages for Range<'_> {
    type Engine = Postgres;
    type Rows = Vec<(Row, Key)>;
    type Row = Row;
    type Key = Key;

    async fn page(
        &self,
        tx: &Transaction,
        after: Option<&Key>,
        size: usize,
    ) -> Result<Page<Vec<(Row, Key)>>, Failure> {
        (self
            .keyset
            .page(tx, self.query, after, self.until.as_ref(), size))
        .await
    }

    fn row(rows: &mut Self::Rows, number: usize) -> &Row {
        &rows[number].0
    }

    fn key(rows: &Self::Rows, number: usize) -> Key {
        rows[number].1.clone()
    }

    fn identity(key: &Key) -> Identity {
        (key.iter()).fold(Identity::from(0), |whole, Binary(part)| whole.and(part))
    }

    fn key_text(row: &Row, _: &Key) -> Result<String, Failure> {
        Ok(row.try_get(row.len() - 1)?)
    }

    fn is_wrong_column(error: &crate::Error) -> bool {
        error.is_wrong_column()
    }
}

impl Keyset {
    pub(super) async fn new(tx: &Transaction, query: &Query) -> Result<Self, Failure> {
        let from = scan::from(&query.text);
        let described = tx.prepare(&format!("SELECT * {from}")).await?;
        let types = described.params().to_vec();
        if types.len() != query.parameters.len() {
            return Err(Problem::Setting("a scan needs one `bind` for each parameter").into());
        }
        let parameters = query.parameters.iter().zip(&types);
        let parameters = parameters.map(|(value, type_)| Binary::of(&**value, type_));
        let mut fingerprint = Fingerprint {
            parameters: parameters.collect::<Result<_, _>>()?,
            database: (tx.query_typed_one("SELECT current_database()", &[]).await?).try_get(0)?,
            query: query.text.clone(),
            key: Vec::new(),
        };

        let mut key_types = Vec::new();
        for name in &query.key {
            let (_, type_) = column(&described, name)?;
            fingerprint.key.push((name.clone(), type_.to_string()));
            key_types.push(type_.clone());
        }
        Ok(Self {
            fingerprint,
            from,
            names: query.key.iter().map(|name| quote(name)).collect(),
            parameter_types: types,
            key_types,
        })
    }

    /// Up to `size` rows whose keys are above `after`, and not above `until`.
    async fn page(
        &self,
        tx: &Transaction,
        query: &Query,
        after: Option<&Key>,
        until: Option<&Key>,
        size: usize,
    ) -> Result<Page<Vec<(Row, Key)>>, Failure> {
        let (from, key) = (&self.from, self.names.join(", "));
        let (mut values, mut types) = (query.values(), self.parameter_types.clone());
        let (mut filter, mut nulls) = ("WHERE true".to_owned(), None);
        for (bound, operator) in [(after, ">"), (until, "<=")] {
            let Some(bound) = bound else { continue };
            let numbers =
                Vec::from_iter((1..=bound.len()).map(|it| format!("${}", types.len() + it)));
            values.extend(bound.iter().map(|it| it as &(dyn ToSql + Sync)));
            types.extend_from_slice(&self.key_types);
            filter += &format!(" AND ({key}) {operator} ({})", numbers.join(", "));
            nulls.get_or_insert_with(|| finds_nulls(from, &self.names, &numbers));
        }
        // One row more than a page shows whether the page ends in a tie.
        let page = format!(
            "SELECT *, rank() OVER (ORDER BY {key}) AS \"steadline rank\",
                ROW({key})::text AS \"steadline key\"
            FROM (SELECT * {from} {filter} ORDER BY {key} LIMIT {limit}) AS page ORDER BY {key}",
            limit = size + 1,
        );
        let prepare_nulls = async {
            match &nulls {
                Some(nulls) => tx.session().prepare(nulls, &types).await.map(Some),
                None => Ok(None),
            }
        };
        let (page, nulls) = try_join(tx.session().prepare(&page, &types), prepare_nulls).await?;
        let key_columns = self.key_columns(&page, query)?;
        let has_nulls = async {
            match &nulls {
                Some(nulls) => Ok(!tx.query(nulls, &values).await?.is_empty()),
                None => Ok(false),
            }
        };
        let ((rows, bytes), has_nulls) = try_join(fetch(tx, &page, &values), has_nulls).await?;
        if has_nulls {
            return Err(KeyIsNull.into());
        }

        let mut keys = Vec::with_capacity(rows.len());
        for (row, rank) in rows.iter().zip(1_i64..) {
            keys.push(key_of(row, &key_columns)?);
            if row.try_get::<_, i64>(row.len() - 2)? != rank {
                return Err(KeyNotUnique.into());
            }
        }
        let is_last = rows.len() <= size && !is_full(&rows, bytes);
        Ok(Page {
            count: rows.len() - usize::from(!is_last),
            rows: rows.into_iter().zip(keys).collect(),
            bytes,
            is_last,
        })
    }

    /// The highest key of all.
    pub(super) async fn highest(
        &self,
        tx: &Transaction,
        query: &Query,
    ) -> Result<Option<Key>, Failure> {
        let (from, key, order) = (
            &self.from,
            self.names.join(", "),
            self.names.join(" DESC, "),
        );
        let text = format!("SELECT {key} {from} ORDER BY {order} DESC LIMIT 1");
        let statement = tx.prepare_typed(&text, &self.parameter_types).await?;
        let key_columns = self.key_columns(&statement, query)?;
        let row = tx.query_opt(&statement, &query.values()).await?;
        row.map(|row| key_of(&row, &key_columns)).transpose()
    }

    pub(super) fn starts_with_integer(&self) -> bool {
        [Type::INT2, Type::INT4, Type::INT8].contains(&self.key_types[0])
    }

    /// Where the key is in the rows of `statement`, whose table may have been altered.
    fn key_columns(&self, statement: &Statement, query: &Query) -> Result<Vec<usize>, Failure> {
        let place = |(name, then): (&String, &Type)| match column(statement, name)? {
            (place, now) if now.oid() == then.oid() => Ok(place),
            (_, now) => Err(Problem::TypeChanged(quote(name), then.clone(), now.clone()).into()),
        };
        query.key.iter().zip(&self.key_types).map(place).collect()
    }
}

impl Query {
    fn values(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.parameters.iter().map(|it| &**it as _).collect()
    }
}

fn column<'a>(statement: &'a Statement, name: &str) -> Result<(usize, &'a Type), Failure> {
    let mut columns = statement.columns().iter().enumerate();
    let column = columns.find(|(_, column)| column.name() == name);
    let (place, column) = column.ok_or_else(|| NoKeyColumn(name.to_owned()))?;
    Ok((place, column.type_()))
}

/// The rows of a page until it is full, and their bytes.
async fn fetch(
    tx: &Transaction,
    page: &Statement,
    values: &[&(dyn ToSql + Sync)],
) -> Result<(Vec<Row>, usize), tokio_postgres::Error> {
    let mut stream = pin!(tx.query_raw(page, values.to_vec()).await?);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while !is_full(&rows, bytes)
        && let Some(row) = stream.try_next().await?
    {
        bytes += row.raw_size_bytes();
        rows.push(Row(row));
    }
    Ok((rows, bytes))
}

/// The last row is only there to show a tie, so it takes two to make headway.
fn is_full(rows: &[Row], bytes: usize) -> bool {
    rows.len() > 1 && bytes > PAGE_BYTES
}

fn key_of(row: &Row, columns: &[usize]) -> Result<Key, Failure> {
    let part = |&column: &usize| Ok((row.try_get::<_, Option<_>>(column)?).ok_or(KeyIsNull)?);
    columns.iter().map(part).collect()
}

/// Finds the rows for which `key > last` is neither true nor false: those that match `last` up to a
/// NULL. Each branch is ordered, so that the planner takes the key's index.
fn finds_nulls(from: &str, names: &[String], last: &[String]) -> String {
    let (key, mut matches, mut branches) = (names.join(", "), String::new(), Vec::new());
    for (name, last) in names.iter().zip(last) {
        branches.push(format!(
            "(SELECT 1 {from} WHERE {matches} {name} IS NULL ORDER BY {key} LIMIT 1)"
        ));
        matches += &format!("{name} = {last} AND ");
    }
    branches.join(" UNION ALL ")
}

type Converted<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl Binary {
    fn of(value: &dyn ToSql, type_: &Type) -> Result<Option<Self>, Failure> {
        let mut bytes = BytesMut::new();
        let written = value.to_sql_checked(type_, &mut bytes);
        Ok(match written.map_err(Failure::new)? {
            IsNull::Yes => None,
            IsNull::No => Some(Self(bytes.into())),
        })
    }
}

impl FromSql<'_> for Binary {
    fn from_sql(_: &Type, bytes: &[u8]) -> Converted<Self> {
        Ok(Self(bytes.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
