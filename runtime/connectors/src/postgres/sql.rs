//! The pieces from which statements are written.

use steadline::Failure;
use tokio_postgres::{Client, IsolationLevel};

use crate::sql::rules::Problem;

/// `name` as an identifier, whatever it holds.
pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn quote_all(names: &[&str]) -> Vec<String> {
    names.iter().copied().map(quote).collect()
}

pub(super) fn begin(isolation: Option<IsolationLevel>) -> String {
    let level = match isolation {
        None => return "BEGIN".to_owned(),
        Some(IsolationLevel::ReadUncommitted | IsolationLevel::ReadCommitted) => "READ COMMITTED",
        Some(IsolationLevel::RepeatableRead) => "REPEATABLE READ",
        Some(_) => "SERIALIZABLE",
    };
    format!("BEGIN ISOLATION LEVEL {level}")
}

/// A table that the connector keeps in the user's database. Its comment states its format.
pub(super) struct OwnTable {
    pub(super) name: &'static str,
    pub(super) columns: &'static str,
    /// What follows `CREATE INDEX ON name`.
    pub(super) index: Option<&'static str>,
}

impl OwnTable {
    const FORMAT: &str = "steadline format 1";

    pub(super) async fn ensure(&self, client: &Client) -> Result<(), Failure> {
        let (
            Self {
                name,
                columns,
                index,
            },
            format,
        ) = (self, Self::FORMAT);
        let index = index.map_or(String::new(), |it| format!("CREATE INDEX ON {name} {it};"));
        // `IF NOT EXISTS` alone needs the right to create even when there is nothing to do, and
        // fails when two clients race.
        let create = format!(
            "DO $$ BEGIN IF to_regclass('{name}') IS NULL THEN
                PERFORM pg_advisory_xact_lock(hashtext('{name}'));
                CREATE TABLE {name} ({columns}); {index}
                COMMENT ON TABLE {name} IS '{format}';
            END IF; EXCEPTION WHEN duplicate_table THEN NULL; END $$"
        );
        client.batch_execute(&create).await?;
        self.check(client).await
    }

    /// As [`ensure`](Self::ensure), for a reader that is to create nothing.
    pub(super) async fn exists(&self, client: &Client) -> Result<bool, Failure> {
        let exists = format!("SELECT to_regclass('{}') IS NOT NULL", self.name);
        match client.query_typed_one(&exists, &[]).await?.try_get(0)? {
            true => self.check(client).await.map(|()| true),
            false => Ok(false),
        }
    }

    async fn check(&self, client: &Client) -> Result<(), Failure> {
        let name = self.name;
        let comment = format!("SELECT obj_description('{name}'::regclass, 'pg_class')");
        let comment = client.query_typed_one(&comment, &[]).await?;
        match comment.try_get::<_, Option<&str>>(0)? {
            Some(Self::FORMAT) => Ok(()),
            _ => Err(Problem::Format(name).into()),
        }
    }
}
