//! Tokens, which tell a later attempt whether an earlier one committed.
//!
//! Each attempt begins by writing the same token. That write waits for a commit that is still in
//! flight, which a `SELECT` would not see. Nor would `pg_xact_status` do: after a crash the id of a
//! lost transaction is given out again, and then reads as committed.
//!
//! A token is a writer's next number. A writer has one row and makes one commit at a time, so the
//! table has a row for each commit in progress at the busiest moment, not for each commit.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::error::Error;
use super::sql::OwnTable;

const TABLE: OwnTable = OwnTable {
    name: "steadline_tokens",
    columns: "writer uuid PRIMARY KEY, number bigint NOT NULL, used_at timestamptz NOT NULL",
};

const PRUNE: &str = "DELETE FROM steadline_tokens WHERE writer IN (
    SELECT writer FROM steadline_tokens
    WHERE used_at < now() - interval '2 days' OR writer = ANY ($1::uuid[]) FOR UPDATE SKIP LOCKED)";

/// Whether the token of a commit sent at this time could since have been deleted.
pub(super) fn may_be_pruned(sent: SystemTime) -> bool {
    (sent.elapsed()).is_ok_and(|age| age > Duration::from_secs(24 * 60 * 60))
}

pub(super) struct Token {
    writer: u128,
    number: u64,
}

pub(super) struct Tokens {
    spare: Mutex<Spare>,
    idle_timeout: Duration,
}

#[derive(Default)]
struct Spare {
    unused: Vec<Token>,
    /// Writers whose rows are to be deleted.
    retired: Vec<String>,
}

impl Tokens {
    pub(super) fn new(idle_timeout: Duration) -> Self {
        Self {
            spare: Mutex::default(),
            idle_timeout,
        }
    }

    /// A token that no commit has used. `client` must have no transaction open.
    pub(super) async fn take(&self, client: &Client) -> Result<Token, Error> {
        if let Some(token) = self.spare().unused.pop() {
            return Ok(token);
        }
        TABLE.ensure(client).await.map_err(Error::new)?;
        let retired = mem::take(&mut self.spare().retired);
        let pruned = client
            .execute_typed(PRUNE, &[(&retired, Type::TEXT_ARRAY)])
            .await;
        pruned.map_err(Error::new)?;
        let mut writer = [0; 16];
        getrandom::fill(&mut writer).map_err(Error::new)?;
        Ok(Token {
            writer: u128::from_ne_bytes(writer),
            number: 1,
        })
    }

    pub(super) fn put_back(&self, mut token: Token) {
        token.number += 1;
        self.spare().unused.push(token);
    }

    /// For a token that is known not to be committed.
    pub(super) fn retire(&self, token: Token) {
        self.spare().retired.push(format!("{:032x}", token.writer));
    }

    /// Begins a transaction and writes `token`; `false` if an earlier one has committed it.
    pub(super) async fn claim(
        &self,
        client: &Client,
        begin: &str,
        Token { writer, number }: &Token,
    ) -> Result<bool, tokio_postgres::Error> {
        // One message, so that it costs no round trip and cannot run if `BEGIN` fails.
        let statements = format!(
            "{begin}; SET LOCAL idle_in_transaction_session_timeout = {idle};
            INSERT INTO steadline_tokens AS old VALUES ('{writer:032x}', {number}, now())
            ON CONFLICT (writer) DO UPDATE SET number = {number}, used_at = now()
            WHERE old.number < {number}",
            idle = self.idle_timeout.as_millis(),
        );
        let replies = client.simple_query(&statements).await?;
        Ok(matches!(
            replies.last(),
            Some(SimpleQueryMessage::CommandComplete(1))
        ))
    }

    fn spare(&self) -> MutexGuard<'_, Spare> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
