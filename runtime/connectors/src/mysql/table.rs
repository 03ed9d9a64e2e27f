//! A sink's table, and the statement that writes to it.

use super::Backend;
use super::session::Session;
use crate::Error;
use crate::sql::backend::{
    Connection, Database, Description, OnConflict, Storage, Target, Value, Values,
};

const OF_TABLE: &str = "WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";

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
    session.prepare(&insert(target, 1)).await?;
    let schema = (target.schema.clone()).unwrap_or_else(|| session.database().to_owned());
    let names = Values::from_iter([Value::from(&*schema), Value::from(&*target.table)]);

    let engine = format!(
        "SELECT ENGINE FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE)
        {OF_TABLE} AND TRANSACTIONS = 'NO'"
    );
    if let Some([engine]) = texts(session, &engine, &names).await?.pop() {
        return Err(Error::setting(format!(
            "the table's engine, {engine}, has no transactions, so a batch that is repeated would be written twice; change it to InnoDB"
        )));
    }
    let unique = format!(
        "SELECT INDEX_NAME, COALESCE(COLUMN_NAME, '') FROM information_schema.STATISTICS
        {OF_TABLE} AND NON_UNIQUE = 0 ORDER BY 1"
    );
    let unique = texts(session, &unique, &names).await?;
    let references = format!(
        "SELECT CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE
        {OF_TABLE} AND REFERENCED_TABLE_SCHEMA = TABLE_SCHEMA AND REFERENCED_TABLE_NAME = TABLE_NAME ORDER BY 1"
    );
    let references = texts(session, &references, &names).await?;
    let numbers = format!(
        "SELECT COLUMN_NAME, DATA_TYPE, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, -1) FROM information_schema.COLUMNS
        {OF_TABLE} AND COLUMN_TYPE NOT LIKE '%zerofill'"
    );
    let numbers = texts(session, &numbers, &names).await?.into_iter();
    let numbers = numbers.filter_map(|[name, kind, scale]| Some((name, storage(&kind, &scale)?)));
    Ok(Description {
        unique: grouped(&unique, |[_, column]| column.clone()),
        references: grouped(&references, |[_, own, other]| (own.clone(), other.clone())),
        storage: numbers.collect(),
    })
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

async fn texts<const N: usize>(
    session: &mut Session,
    query: &str,
    names: &Values,
) -> Result<Vec<[String; N]>, Error> {
    let values = session.run(query, names.clone(), usize::MAX).await?.values;
    let texts = Vec::from_iter(values.slice(0..values.count()).map(|it| it.to_string()));
    Ok(texts.as_chunks().0.to_vec())
}

/// A list for each run of rows that begin with the same name.
fn grouped<const N: usize, T>(rows: &[[String; N]], each: fn(&[String; N]) -> T) -> Vec<Vec<T>> {
    let groups = rows.chunk_by(|row, next| row[0] == next[0]);
    groups.map(|rows| rows.iter().map(each).collect()).collect()
}
