//! Writes rows with binary COPY.
//!
//! COPY has no `ON CONFLICT`, so to ignore or upsert, the rows go through a temporary table.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;

use bytes::BytesMut;
use steadline::Failure;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type, WrongType};
use tokio_postgres::{Column, Error};

use super::error::Problem;
use super::transaction::Transaction;

/// The column of the temporary table that keeps the order of the rows.
const ORDER: &str = "\"steadline order\"";

/// Where rows go. Every name is quoted already.
#[derive(Hash)]
pub(super) struct Target {
    pub(super) table: String,
    pub(super) columns: Vec<String>,
    pub(super) on_conflict: OnConflict,
}

#[derive(Hash)]
pub(super) enum OnConflict {
    Fail,
    Ignore,
    Update { key: Vec<String> },
}

/// Whether some constraint that `ON CONFLICT` heeds covers every row, and rests on no column that is
/// filled in afresh for each, as a serial key is. `indkey` has 0 for an expression.
const HAS_KEY: &str = r#"SELECT EXISTS (SELECT FROM pg_index
    WHERE indrelid = $1::text::regclass AND (indisunique OR indisexclusion)
    AND indisvalid AND indpred IS NULL AND NOT EXISTS (
        SELECT FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]) AND attgenerated = ''
            AND '"' || replace(attname, '"', '""') || '"' <> ALL ($2)))"#;

impl Target {
    /// Whether writing a row again leaves it in the table once.
    pub(super) async fn absorbs_repeats(&self, tx: &Transaction) -> Result<bool, Error> {
        match self.on_conflict {
            OnConflict::Fail => Ok(false),
            OnConflict::Ignore => {
                tx.query_one_scalar(HAS_KEY, &[&self.table, &self.columns])
                    .await
            }
            // The server refuses an upsert whose key has no unique index.
            OnConflict::Update { .. } => Ok(true),
        }
    }
}

pub(super) struct Copier {
    columns: Vec<String>,
    types: Vec<Type>,
    copy: String,
    staging: Option<Staging>,
}

struct Staging {
    create: String,
    merge: String,
}

impl Copier {
    pub(super) async fn new(tx: &Transaction, target: &Target) -> Result<Self, Error> {
        let (table, columns) = (&target.table, target.columns.join(", "));
        let described = tx
            .prepare(&format!("SELECT {columns} FROM {table}"))
            .await?;
        let mut types: Vec<_> = (described.columns().iter().map(Column::type_).cloned()).collect();
        let copy = |table, columns| format!("COPY {table} ({columns}) FROM STDIN (FORMAT binary)");

        let stage = stage_name(target, described.columns());
        let Some(merge) = merge(target, &stage) else {
            let (copy, staging) = (copy(table, columns), None);
            return Ok(Self {
                columns: target.columns.clone(),
                types,
                copy,
                staging,
            });
        };
        let create = format!(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {stage} ON COMMIT DELETE ROWS AS
            SELECT {columns}, 0::bigint AS {ORDER} FROM {table} WITH NO DATA"
        );
        types.push(Type::INT8);
        Ok(Self {
            columns: target.columns.clone(),
            types,
            copy: copy(&stage, format!("{columns}, {ORDER}")),
            staging: Some(Staging { create, merge }),
        })
    }

    pub(super) async fn write<'a, const N: usize>(
        &self,
        tx: &Transaction,
        rows: impl Iterator<Item = [&'a (dyn ToSql + Sync); N]>,
    ) -> Result<(), Failure> {
        if let Some(staging) = &self.staging {
            tx.batch_execute(&staging.create).await?;
        }
        let sink = tx.copy_in(&tx.prepare_cached(&self.copy).await?).await?;
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &self.types));
        for (order, row) in (0_i64..).zip(rows) {
            let written = match self.staging {
                Some(_) => writer.as_mut().write(&[&row[..], &[&order]].concat()).await,
                None => writer.as_mut().write(&row).await,
            };
            written.map_err(|error| self.mismatch(&row).map_or(error.into(), Failure::from))?;
        }
        writer.finish().await?;
        if let Some(staging) = &self.staging {
            tx.batch_execute(&staging.merge).await?;
        }
        Ok(())
    }

    /// The driver gives only the number of a value whose type is wrong.
    fn mismatch(&self, row: &[&(dyn ToSql + Sync)]) -> Option<Problem> {
        let mut cells = row.iter().zip(&self.types).zip(&self.columns);
        cells.find_map(|((value, ty), column)| {
            let error = value.to_sql_checked(ty, &mut BytesMut::new()).err()?;
            let mismatch = error.downcast::<WrongType>().ok()?;
            Some(Problem::ColumnType(column.clone(), *mismatch))
        })
    }
}

/// A connection keeps its temporary table, so the name changes whenever the shape does.
fn stage_name(target: &Target, columns: &[Column]) -> String {
    let mut hasher = DefaultHasher::new();
    target.hash(&mut hasher);
    for column in columns {
        (
            column.table_oid(),
            column.type_().oid(),
            column.type_modifier(),
        )
            .hash(&mut hasher);
    }
    format!("pg_temp.steadline_{:x}", hasher.finish())
}

fn merge(target: &Target, stage: &str) -> Option<String> {
    let (table, columns) = (&target.table, target.columns.join(", "));
    // COPY also takes the given value for an identity column.
    let insert = format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE");
    let key = match &target.on_conflict {
        OnConflict::Fail => return None,
        OnConflict::Ignore => {
            return Some(format!(
                "{insert} SELECT {columns} FROM {stage} ORDER BY {ORDER} ON CONFLICT DO NOTHING"
            ));
        }
        OnConflict::Update { key } => key,
    };
    let others = target.columns.iter().filter(|column| !key.contains(column));
    let updates: Vec<_> = others.map(|it| format!("{it} = excluded.{it}")).collect();
    let action = match updates.is_empty() {
        true => "NOTHING".to_owned(),
        false => format!("UPDATE SET {}", updates.join(", ")),
    };
    // A statement may change a row only once, so the last of each key stands for all of them.
    // `DISTINCT` takes NULLs as equal, and a unique index does not.
    let key = key.join(", ");
    let group = format!("{key}, CASE WHEN num_nulls({key}) > 0 THEN {ORDER} END");
    Some(format!(
        "{insert} SELECT DISTINCT ON ({group}) {columns} FROM {stage} ORDER BY {group}, {ORDER} DESC
        ON CONFLICT ({key}) DO {action}"
    ))
}
