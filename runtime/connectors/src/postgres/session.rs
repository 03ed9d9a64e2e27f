//! One connection, and the statements that are prepared on it.
//!
//! Behind a pooler in transaction mode, each transaction may run in another server session, which
//! other clients use too. The driver names its statements `s0`, `s1` and so on in every process, so
//! one that outlived its transaction could be run in place of another client's. There, each
//! transaction therefore begins and ends with none of them.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::TryStreamExt;
use steadline::Failure;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::Problem;
use super::process_id;
use crate::kit::lock;

/// Unlike `DEALLOCATE ALL`, this spares the statements that a pooler keeps under names of its own.
const FORGET: &str = "DO $$ DECLARE it text; BEGIN
    FOR it IN SELECT name FROM pg_prepared_statements WHERE name ~ '^s[0-9]+$'
    LOOP EXECUTE 'DEALLOCATE ' || it; END LOOP; END $$;";

/// The driver prepares up to three statements to look up types, and expects them to last.
const FIND_LOOKUPS: &str = "SELECT name, statement FROM pg_prepared_statements
    WHERE name ~ '^s[0-9]+$' AND NOT from_sql AND strpos(statement, 'OPERATOR(pg_catalog.=) $1') > 0;";

const INTRODUCE: &str =
    "SELECT pg_backend_pid(), pg_is_in_recovery(), current_setting('transaction_read_only')";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Writable,
    ReadOnly,
    Standby,
}

pub(super) struct Session {
    pub(super) client: Client,
    /// Whether there is a pooler between us and the server.
    pub(super) is_shared: bool,
    statements: Mutex<HashMap<(String, Vec<Type>), Statement>>,
    /// The driver's lookups by name, to be prepared anew in each transaction of a shared session.
    lookups: BTreeMap<String, String>,
    tls: MakeRustlsConnect,
    _task: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Session {
    pub(super) async fn open(
        config: &Config,
        tls: &MakeRustlsConnect,
    ) -> Result<(Self, Role), Failure> {
        let (client, connection) = config.connect(tls.clone()).await?;
        let mut _task = JoinSet::new();
        _task.spawn(connection);

        let replies = client.simple_query(INTRODUCE).await?;
        let Some(SimpleQueryMessage::Row(row)) = replies.get(1) else {
            return Err(Problem::OutOfStep.into());
        };
        let role = match (row.try_get(1)?, row.try_get(2)?) {
            (Some("t"), _) => Role::Standby,
            (_, Some("on")) => Role::ReadOnly,
            _ => Role::Writable,
        };
        // A pooler has no one process to name at login, so it makes up a number.
        let named = process_id::at_login(&client).await.map(|it| it.to_string());
        let session = Self {
            is_shared: named.as_deref() != row.try_get(0)?,
            client,
            statements: Mutex::default(),
            lookups: BTreeMap::new(),
            tls: tls.clone(),
            _task,
        };
        Ok((session, role))
    }

    pub(super) async fn prepare(
        &self,
        query: &str,
        types: &[Type],
    ) -> Result<Statement, tokio_postgres::Error> {
        let key = (query.to_owned(), types.to_vec());
        if let Some(statement) = lock(&self.statements).get(&key) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare_typed(query, types).await?;
        lock(&self.statements).insert(key, statement.clone());
        Ok(statement)
    }

    /// The first poll sends it.
    pub(super) async fn begin(&self, begin: &str) -> Result<(), tokio_postgres::Error> {
        if !self.is_shared {
            return self.client.batch_execute(begin).await;
        }
        let lookups = self.lookups.iter();
        let lookups = lookups.map(|(name, query)| format!("PREPARE {name} AS {query};"));
        let begin = format!("{begin}; {FORGET} {}", String::from_iter(lookups));
        self.client.batch_execute(&begin).await
    }

    /// Ends a transaction. Its statements are forgotten between `before` and `after`, in the same
    /// request, so that the pooler cannot hand the session on first.
    pub(super) async fn end(&mut self, before: &str, after: &str) -> Result<(), Failure> {
        let mut request = format!("{before}; ");
        if self.is_shared {
            lock(&self.statements).clear();
            request.extend([FIND_LOOKUPS, FORGET]);
        }
        let mut replies = pin!(self.client.simple_query_raw(&(request + after)).await?);
        let mut is_answered = false;
        while let Some(reply) = replies.try_next().await? {
            is_answered = true;
            if let SimpleQueryMessage::Row(row) = reply
                && let (Some(name), Some(query)) = (row.try_get(0)?, row.try_get(1)?)
            {
                self.lookups.insert(name.to_owned(), query.to_owned());
            }
        }
        // After a COPY that fails to start, the driver takes a spare reply for the next request's.
        match is_answered {
            true => Ok(()),
            false => Err(Problem::OutOfStep.into()),
        }
    }

    /// Closes it. The server would finish its statement, locks and all, before it missed its client.
    pub(super) fn cancel(self) {
        if let (false, Ok(runtime)) = (self.client.is_closed(), Handle::try_current()) {
            // A pooler knows whose statement to cancel only while that client is connected.
            runtime.spawn(async move {
                let token = self.client.cancel_token();
                _ = timeout(Duration::from_secs(2), token.cancel_query(self.tls.clone())).await;
                drop(self);
            });
        }
    }
}
