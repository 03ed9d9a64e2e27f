//! A sink's table, and the statement that writes to it.

use super::Backend;
use super::session::Session;
use crate::Error;
use crate::sql::backend::{
    Answer, Connection, Database, Description, OnConflict, Storage, Target, Value,
};

const UNSAFE_ENGINE: &str = "SELECT ENGINE FROM information_schema.TABLES
    JOIN information_schema.ENGINES USING (ENGINE) WHERE TRANSACTIONS = 'NO'";

const UNIQUE: &str =
    "SELECT INDEX_NAME, COALESCE(COLUMN_NAME, '') FROM information_schema.STATISTICS
    WHERE NON_UNIQUE = 0";

const REFERENCES: &str = "SELECT CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME
    FROM information_schema.KEY_COLUMN_USAGE
    WHERE REFERENCED_TABLE_SCHEMA = TABLE_SCHEMA AND REFERENCED_TABLE_NAME = TABLE_NAME";

const TYPES: &str = "SELECT COLUMN_NAME, DATA_TYPE, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, -1)
    FROM information_schema.COLUMNS WHERE COLUMN_TYPE NOT LIKE '%zerofill'";

/// `INSERT IGNORE` would also cut a value to fit its column, so a row is left out by an update that
/// changes nothing.
pub(super) fn insert(target: &Target, rows: usize) -> String {
    let (insert, quote) = (Backend::DIALECT.insert(target, rows), |it| {
        Backend::DIALECT.quoted(it)
    });
    let (key, version) = match &target.on_conflict {
        OnConflict::Fail => return insert,
        OnConflict::Ignore => {
            let first = quote(&target.columns[0]);
            return format!("{insert} ON DUPLICATE KEY UPDATE {first} = {first}");
        }
        OnConflict::Update { key, version } => (key, version.as_ref()),
    };
    // The server updates the row that collides on any unique index, which may have another key. An
    // expression has no way to raise an error but to bring one on.
    let same = Vec::from_iter(key.iter().map(|it| format!("{0} = VALUES({0})", quote(it))));
    let (same, first) = (same.join(" AND "), quote(&key[0]));
    let mut updates = vec![format!(
        "{first} = IF({same}, {first}, (SELECT {first} UNION ALL SELECT {first}))"
    )];
    // Each assignment sees those before it, so the version is the last.
    let others = target
        .columns
        .iter()
        .filter(|&it| !key.contains(it) && Some(it) != version);
    updates.extend(others.chain(version).map(|it| quote(it)).map(|it| {
        match version.map(|it| quote(it)) {
            Some(age) => {
                format!("{it} = IF({age} IS NULL OR {age} <= VALUES({age}), VALUES({it}), {it})")
            }
            None => format!("{it} = VALUES({it})"),
        }
    }));
    format!("{insert} ON DUPLICATE KEY UPDATE {}", updates.join(", "))
}

pub(super) async fn describe(session: &mut Session, target: &Target) -> Result<Description, Error> {
    if let Some([engine]) = ask(session, UNSAFE_ENGINE, target).await?.pop() {
        return Err(Error::setting(format!(
            "the table's engine, {engine}, has no transactions, so a batch that is repeated would be written twice; change it to InnoDB"
        )));
    }
    let types = ask(session, TYPES, target).await?.into_iter();
    let storage = types.filter_map(|[name, kind, scale]| Some((name, storage(&kind, &scale)?)));
    Ok(Description {
        storage: storage.collect(),
        unique: ask(session, UNIQUE, target).await?,
        references: ask(session, REFERENCES, target).await?,
    })
}

async fn ask<const N: usize>(
    session: &mut Session,
    query: &str,
    of: &Target,
) -> Result<Vec<[String; N]>, Error> {
    let query = format!("{query} AND TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ?");
    let schema = of.schema.as_deref().map_or(Value::Null, Value::from);
    let names = [schema, Value::from(&*of.table)].into_iter().collect();
    Ok((session
        .run(&query, names, Answer::up_to(usize::MAX))
        .await?)
        .texts())
}

fn storage(kind: &str, scale: &str) -> Option<Storage> {
    match (kind, scale.parse()) {
        ("float", Err(_)) => Some(Storage::Single),
        ("double", Err(_)) => Some(Storage::Double),
        ("decimal" | "float" | "double", Ok(places)) => Some(Storage::Fixed(places)),
        ("tinyint" | "smallint" | "mediumint" | "int" | "bigint", _) => Some(Storage::Fixed(0)),
        ("datetime" | "timestamp" | "time", Ok(places)) => Some(Storage::Time(places)),
        ("date", _) => Some(Storage::Date),
        _ => None,
    }
}
