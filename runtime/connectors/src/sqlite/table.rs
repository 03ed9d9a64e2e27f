//! A sink's table, and the statement that writes to it.

use rusqlite::{Connection, Result, ffi};

use super::Backend;
use super::session::fetch;
use crate::sql::backend::{
    Answer, Database, Description, OnConflict, Storage, Target, Value, Values,
};

/// An `INTEGER PRIMARY KEY` has no index of its own. A column that is an expression has no name.
const UNIQUE: &str = "SELECT list.name, coalesce(info.name, '')
    FROM pragma_index_list(?1, ?2) AS list, pragma_index_info(list.name, ?2) AS info
    WHERE list.\"unique\" AND NOT list.partial
    UNION ALL SELECT '', name FROM pragma_table_info(?1, ?2) WHERE pk > 0";

/// A foreign key that names no columns refers to the primary key.
const REFERENCES: &str = "SELECT id, \"from\",
        coalesce(\"to\", (SELECT name FROM pragma_table_info(?1, ?2) WHERE pk = seq + 1), '')
    FROM pragma_foreign_key_list(?1, ?2) WHERE \"table\" = ?1 COLLATE NOCASE";

/// `ANY` takes a value as it is only in a `STRICT` table.
const TYPES: &str = "SELECT name, upper(type) FROM pragma_table_info(?1, ?2)
    WHERE upper(type) <> 'ANY' OR NOT (SELECT strict FROM pragma_table_list(?1) WHERE schema = ?2 COLLATE NOCASE)";

/// `INSERT OR IGNORE` would also pass over a row that breaks a `CHECK` or a `NOT NULL`.
pub(super) fn insert(target: &Target, rows: usize) -> String {
    let (insert, quote) = (Backend::DIALECT.insert(target, rows), |it| {
        Backend::DIALECT.quoted(it)
    });
    let (key, version) = match &target.on_conflict {
        OnConflict::Fail => return insert,
        OnConflict::Ignore => return format!("{insert} ON CONFLICT DO NOTHING"),
        OnConflict::Update { key, version } => (key, version),
    };
    let others = target.columns.iter().filter(|it| !key.contains(it));
    let updates = Vec::from_iter(others.map(|it| format!("{0} = excluded.{0}", quote(it))));
    let mut action = match updates.is_empty() {
        true => "NOTHING".to_owned(),
        false => format!("UPDATE SET {}", updates.join(", ")),
    };
    if let Some(it) = version {
        action += &format!(" WHERE {0} IS NULL OR {0} <= excluded.{0}", quote(it));
    }
    format!(
        "{insert} ON CONFLICT ({}) DO {action}",
        Backend::DIALECT.list(key)
    )
}

pub(super) fn describe(connection: &Connection, target: &Target) -> Result<Description> {
    connection.prepare(&insert(target, 1))?;
    if connection.is_readonly(rusqlite::MAIN_DB)? {
        return Err(rusqlite::Error::SqliteFailure(
            ffi::Error::new(ffi::SQLITE_READONLY),
            None,
        ));
    }
    let schema = target.schema.as_deref().unwrap_or("main");
    let names = Values::from_iter([&*target.table, schema].map(Value::from));
    let ask = |query| {
        fetch(
            &mut connection.prepare(query)?,
            &names,
            Answer::up_to(usize::MAX),
        )
    };
    let types = ask(TYPES)?.texts().into_iter();
    Ok(Description {
        unique: ask(UNIQUE)?.texts(),
        references: ask(REFERENCES)?.texts(),
        storage: types
            .filter_map(|[name, kind]| Some((name, storage(&kind)?)))
            .collect(),
    })
}

/// By SQLite's rules for a column's affinity, which is `NUMERIC` for any type that it does not know.
fn storage(declared: &str) -> Option<Storage> {
    let has = |words: &[&str]| words.iter().any(|it| declared.contains(it));
    if has(&["INT"]) {
        Some(Storage::IntegerOrDouble)
    } else if has(&["CHAR", "CLOB", "TEXT", "BLOB"]) || declared.is_empty() {
        None
    } else if has(&["REAL", "FLOA", "DOUB"]) {
        Some(Storage::Double)
    } else if has(&["DEC", "NUM", "MONEY"]) {
        Some(Storage::IntegerOrDouble)
    } else {
        Some(Storage::Undeclared)
    }
}
