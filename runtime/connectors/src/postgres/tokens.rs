//! Tokens, which tell a later attempt whether an earlier one committed.
//!
//! Each attempt begins by writing the same token. That write waits for a commit that is still in
//! flight, which a `SELECT` would not see. Nor would `pg_xact_status` do: after a crash the id of a
//! lost transaction is given out again, and then reads as committed.
//!
//! A token is a writer's next number. A writer has one row and makes one commit at a time, so the
//! table has a row for each commit in progress at the busiest moment, not for each commit.

use std::mem;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use steadline::Failure;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::lock;
use super::sql::OwnTable;
use super::transaction::Transaction;

const TABLE: OwnTable = OwnTable {
    name: "steadline_tokens",
    columns: "writer uuid PRIMARY KEY, number bigint NOT NULL, used_at timestamptz NOT NULL",
    index: None,
};

const CLAIM: &str = "INSERT INTO steadline_tokens AS old
    SELECT $1::uuid, $2, now() WHERE set_config('idle_in_transaction_session_timeout', $3, true) <> ''
    ON CONFLICT (writer) DO UPDATE SET number = $2, used_at = now() WHERE old.number < $2";

const CLAIM_TYPES: [Type; 3] = [Type::TEXT, Type::INT8, Type::TEXT];

const PRUNE: &str = "DELETE FROM steadline_tokens WHERE writer IN (
    SELECT writer FROM steadline_tokens
    WHERE used_at < now() - interval '2 days' OR writer = ANY ($1::uuid[]) FOR UPDATE SKIP LOCKED)";

/// Whether the token of a commit sent at this time could since have been deleted.
pub(super) fn may_be_pruned(sent: SystemTime) -> bool {
    (sent.elapsed()).is_ok_and(|age| age > Duration::from_secs(24 * 60 * 60))
}

pub(super) struct Token {
    writer: String,
    number: i64,
}

pub(super) struct Tokens {
    spare: Mutex<Spare>,
    /// In milliseconds.
    idle_timeout: String,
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
            idle_timeout: idle_timeout.as_millis().to_string(),
        }
    }

    /// A token that no commit has used. `client` must have no transaction open.
    pub(super) async fn take(&self, client: &Client) -> Result<Token, Failure> {
        if let Some(token) = lock(&self.spare).unused.pop() {
            return Ok(token);
        }
        TABLE.ensure(client).await?;
        let retired = mem::take(&mut lock(&self.spare).retired);
        (client.execute_typed(PRUNE, &[(&retired, Type::TEXT_ARRAY)])).await?;
        let mut writer = [0; 16];
        getrandom::fill(&mut writer)?;
        Ok(Token {
            writer: format!("{:032x}", u128::from_ne_bytes(writer)),
            number: 1,
        })
    }

    pub(super) fn put_back(&self, mut token: Token) {
        token.number += 1;
        lock(&self.spare).unused.push(token);
    }

    /// For a token that no commit in doubt depends on.
    pub(super) fn retire(&self, token: Token) {
        lock(&self.spare).retired.push(token.writer);
    }

    /// The statement for [`claim`](Self::claim), since planning it costs more than running it. A
    /// shared session can keep none from before the transaction.
    pub(super) async fn prepare(
        tx: &Transaction,
    ) -> Result<Option<Statement>, tokio_postgres::Error> {
        match tx.session() {
            session if session.is_shared => Ok(None),
            session => session.prepare(CLAIM, &CLAIM_TYPES).await.map(Some),
        }
    }

    /// Writes `token`; `false` if an earlier transaction has committed it. The first poll sends it.
    pub(super) async fn claim(
        &self,
        client: &Client,
        statement: Option<&Statement>,
        token: &Token,
    ) -> Result<bool, tokio_postgres::Error> {
        let values: [&(dyn ToSql + Sync); _] = [&token.writer, &token.number, &self.idle_timeout];
        let written = match statement {
            Some(statement) => client.execute(statement, &values).await?,
            None => {
                let typed = Vec::from_iter(values.into_iter().zip(CLAIM_TYPES));
                client.execute_typed(CLAIM, &typed).await?
            }
        };
        Ok(written == 1)
    }
}
