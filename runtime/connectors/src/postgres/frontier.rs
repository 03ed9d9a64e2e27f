//! For a scan of only what is new: where the last job ended, and how far it is safe to read now.
//!
//! Transactions commit in another order than they took their keys, so a row can appear behind the
//! last key that was read. A run therefore notes the highest key, waits for the transactions that
//! could still hold a lower one, and reads no further than that.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use steadline::Failure;
use steadline::checkpoint::Resume;
use tokio::time::sleep;

use super::Postgres;
use super::error::Problem;
use super::keyset::{Key, Keyset, Query};
use crate::Error;
use crate::kit::lock;
use crate::sql::rules::{self, attempts::read_for_node};

/// A transaction takes a number from a sequence only under a lock for writing. A timestamp, such as
/// `now()`, it has from its start. The server's own workers have no user.
const OPEN: &str = "SELECT DISTINCT virtualtransaction, pid
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
    AND (mode = 'RowExclusiveLock' OR NOT $1)";

const STILL_OPEN: &str = "SELECT DISTINCT pid FROM pg_locks WHERE virtualtransaction = ANY ($1)";

const POLL: Duration = Duration::from_millis(100);
const POLLS_TO_A_WARNING: u32 = 300;

#[derive(Clone, Serialize, Deserialize)]
struct Span {
    job: String,
    start: Option<Key>,
    /// It counts only once the job has finished.
    end: Option<Key>,
}

pub(super) struct Frontier(Arc<Mutex<Span>>);

impl Frontier {
    pub(super) fn load(
        resume: &Resume,
        node: &str,
        only_new: bool,
    ) -> Result<Option<Self>, Failure> {
        let key = format!("postgres frontier {node}");
        let job = resume.job().to_owned();
        let span = match resume.saved::<Span>(&key)? {
            None if !only_new => return Ok(None),
            Some(_) if !only_new => return Err(rules::Problem::ScanChanged.fatal().into()),
            Some(span) if span.job == job => span,
            earlier => Span {
                job,
                start: earlier.and_then(|it| it.end),
                end: None,
            },
        };
        if let Some(node) = resume.places_obscured_by(node) {
            return Err(Problem::NeedsAllRows(node.to_owned()).fatal().into());
        }
        let span = Arc::new(Mutex::new(span));
        let saved = span.clone();
        resume.on_save(&key, move |_| Ok(lock(&saved).clone()));
        resume.carry_over(key);
        Ok(Some(Self(span)))
    }

    pub(super) fn start(&self) -> Option<Key> {
        lock(&self.0).start.clone()
    }

    pub(super) fn end_at(&self, key: Option<Key>) {
        lock(&self.0).end = key;
    }
}

/// The highest key, once no row can appear below it any more. `None` if there is no row.
pub(super) async fn settled_key(
    db: &Postgres,
    keyset: &Keyset,
    query: &Query,
) -> Result<Option<Key>, Error> {
    let policy = &db.shared.resilience.source;
    let found = read_for_node(db, policy, async |tx| {
        if (tx.query_one_scalar("SELECT pg_is_in_recovery()", &[])).await? {
            return Err(Problem::Standby.into());
        }
        let highest = keyset.highest(tx, query).await?;
        let open = tx.query(OPEN, &[&keyset.starts_with_integer()]).await?;
        let open = open.iter().map(|row| row.try_get(0));
        Ok((highest, open.collect::<Result<Vec<String>, _>>()?))
    });
    let (highest, open) = found.await?;
    for poll in (1..).take_while(|_| !open.is_empty()) {
        let processes = read_for_node(db, policy, async |tx| {
            Ok((tx.query_scalar::<Option<i32>, _>(STILL_OPEN, &[&open])).await?)
        });
        let processes = Vec::from_iter(processes.await?.into_iter().flatten());
        if processes.is_empty() {
            break;
        } else if poll % POLLS_TO_A_WARNING == 0 {
            tracing::warn!(
                ?processes,
                "a scan is waiting for older transactions to end"
            );
        }
        sleep(POLL).await;
    }
    Ok(highest)
}
