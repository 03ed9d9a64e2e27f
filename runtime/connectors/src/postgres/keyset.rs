//! Reads a query one page at a time, each page starting after the last one's key.
//!
//! `key > last` passes over a row whose key equals the last or holds a NULL. So each page looks for
//! both, with the server's own idea of equality, and a key that could lose rows fails the run.

use std::error::Error;

use bytes::BytesMut;
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use steadline::{Failure, Identity};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::error::Problem;
use super::sql::quote;
use super::transaction::Transaction;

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
    key_columns: Vec<usize>,
    /// Of the user's parameters and then of the key.
    types: Vec<Type>,
    first_page: String,
    next_page: String,
    finds_nulls: String,
}

pub(super) struct Page {
    pub(super) rows: Vec<(Row, Key)>,
    pub(super) is_last: bool,
}

impl Keyset {
    pub(super) async fn new(tx: &Transaction, query: &Query) -> Result<Self, Failure> {
        // The line break ends any comment on the query's last line.
        let from = format!(
            "FROM ({}\n) AS query",
            query.text.trim_end().trim_end_matches(';')
        );
        let described = tx.prepare(&format!("SELECT * {from}")).await?;
        let (columns, mut types) = (described.columns(), described.params().to_vec());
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

        let (mut key_columns, mut names, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for name in &query.key {
            let column = columns.iter().position(|column| column.name() == name);
            let column = column.ok_or_else(|| Problem::NoKeyColumn(name.clone()))?;
            let type_ = columns[column].type_();
            fingerprint.key.push((name.clone(), type_.to_string()));
            types.push(type_.clone());
            key_columns.push(column);
            names.push(quote(name));
            last.push(format!("${}", types.len()));
        }

        let key = names.join(", ");
        // One row more than a page shows whether the page ends in a tie.
        let page = |filter: &str| {
            format!(
                "SELECT *, rank() OVER (ORDER BY {key}) AS \"steadline rank\",
                    ROW({key})::text AS \"steadline key\"
                FROM (SELECT * {from} {filter} ORDER BY {key} LIMIT {limit}) AS page ORDER BY {key}",
                limit = query.page + 1,
            )
        };
        Ok(Self {
            fingerprint,
            key_columns,
            types,
            first_page: page(""),
            next_page: page(&format!("WHERE ({key}) > ({})", last.join(", "))),
            finds_nulls: finds_nulls(&from, &names, &last),
        })
    }

    pub(super) async fn page(
        &self,
        tx: &Transaction,
        query: &Query,
        after: Option<&Key>,
    ) -> Result<Page, Failure> {
        let parameters = query.parameters.iter().map(|it| &**it as _);
        let key = after.into_iter().flatten().map(|it| it as _);
        let values: Vec<&(dyn ToSql + Sync)> = parameters.chain(key).collect();
        let types = &self.types[..values.len().min(self.types.len())];
        let ask = async |text: &String| tx.query(&tx.prepare_as(text, types).await?, &values).await;
        let (mut rows, nulls) = match after {
            None => (ask(&self.first_page).await?, Vec::new()),
            Some(_) => try_join(ask(&self.next_page), ask(&self.finds_nulls)).await?,
        };
        if !nulls.is_empty() {
            return Err(Problem::KeyIsNull.into());
        }

        let keys = (rows.iter().zip(1..)).map(|(row, rank)| self.key_of(row, rank));
        let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
        let is_last = rows.len() <= query.page;
        rows.truncate(query.page);
        let rows = rows.into_iter().zip(keys).collect();
        Ok(Page { rows, is_last })
    }

    fn key_of(&self, row: &Row, rank: i64) -> Result<Key, Failure> {
        let mut key = Key::with_capacity(self.key_columns.len());
        for &column in &self.key_columns {
            key.push(
                row.try_get::<_, Option<_>>(column)?
                    .ok_or(Problem::KeyIsNull)?,
            );
        }
        if row.try_get::<_, i64>(row.len() - 2)? != rank {
            return Err(Problem::KeyNotUnique.into());
        }
        Ok(key)
    }
}

/// A row's count would not do: the table may gain or lose rows between one run and the next.
pub(super) fn identity(key: &Key) -> Identity {
    (key.iter()).fold(Identity::from(0), |whole, Binary(part)| whole.and(part))
}

/// A page's row's key, for people to read.
pub(super) fn key_text(row: &Row) -> Result<String, tokio_postgres::Error> {
    row.try_get(row.len() - 1)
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
