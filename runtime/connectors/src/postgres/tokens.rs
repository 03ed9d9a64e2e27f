//! The table of [tokens](crate::sql::rules::tokens).
//!
//! `pg_xact_status` would not do in its place: after a crash the id of a lost transaction is given
//! out again, and then reads as committed.

use std::time::Duration;

use steadline::Failure;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

use super::sql::OwnTable;
use super::transaction::Transaction;
use crate::sql::rules::tokens::{self, Token};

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

pub(super) struct Tokens {
    pub(super) spare: tokens::Tokens,
    /// In milliseconds.
    idle_timeout: String,
}

impl Tokens {
    pub(super) fn new(idle_timeout: Duration) -> Self {
        Self {
            spare: tokens::Tokens::default(),
            idle_timeout: idle_timeout.as_millis().to_string(),
        }
    }

    /// A token that no commit has used. `client` must have no transaction open.
    pub(super) async fn take(&self, client: &Client) -> Result<Token, Failure> {
        let tidy = |retired: Vec<String>| async move {
            TABLE.ensure(client).await?;
            (client.execute_typed(PRUNE, &[(&retired, Type::TEXT_ARRAY)])).await?;
            Ok(())
        };
        self.spare.take(tidy).await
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
