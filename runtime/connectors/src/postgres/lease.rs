//! A lock on a name, which lasts as long as a session of its own and so ends with its process.
//!
//! The work that it guards is done in that same session, so none can be done without it. A session
//! that is lost is opened again, unless another run has had the lock meanwhile.

use std::time::Duration;

use steadline::Failure;
use tokio::time::sleep;
use tokio_postgres::types::Type;

use super::Postgres;
use super::error::{Judge, Problem, error};
use super::pool::Connection;
use super::session::Session;
use super::sql::OwnTable;
use crate::Error;
use crate::sql::rules::attempts::{as_it_says, never_an_items};

pub(super) const TABLE: OwnTable = OwnTable {
    name: "steadline_stores",
    columns: "name text PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY, holder bigint, checkpoint bytea",
    index: None,
};

/// The server finds a machine gone within about 25 s. A plan that was made for an empty journal would
/// read all of a full one.
const SETTINGS: &str = "SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '25000'), ('idle_session_timeout', '0'), ('synchronous_commit', 'on'),
        ('default_transaction_isolation', 'read committed'), ('enable_seqscan', 'off'),
        ('plan_cache_mode', 'force_generic_plan'), ('jit', 'off')
    ) AS it (name, wanted) USING (name) WHERE name <> 'synchronous_commit' OR setting = 'off'";

const NAME: &str = "INSERT INTO steadline_stores (name)
    SELECT $1 WHERE NOT EXISTS (SELECT FROM steadline_stores WHERE name = $1) ON CONFLICT DO NOTHING";

/// The server may not have missed this holder's last session, whose statement could yet take effect.
const END_EARLIER: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted AND objsubid = 1
    AND (classid::bigint << 32 | objid::bigint) = $1";

/// A session that ends lets go of its locks one by one, so a holder waits for what is still its own.
const LOCK: &str = "SELECT id, CASE
    WHEN holder = $3 THEN pg_advisory_lock(tableoid::int, id) IS NOT NULL
    WHEN $2 THEN pg_try_advisory_lock(tableoid::int, id)
    ELSE pg_try_advisory_lock_shared(tableoid::int, id) END FROM steadline_stores WHERE name = $1";

const HOLD: &str =
    "UPDATE steadline_stores SET holder = $2 WHERE name = $1 AND (holder = $2 OR $3)";

pub(super) struct Lease {
    db: Postgres,
    name: String,
    tables: &'static [OwnTable],
    pub(super) alone: bool,
    /// It has an advisory lock on this number too, by which others can tell that it lives.
    pub(super) holder: i64,
    /// That of its name, once it has had the lock.
    id: Option<i32>,
    connection: Option<Connection>,
}

/// What work under a lease is given.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub(super) session: &'a Session,
    pub(super) id: i32,
    /// An earlier attempt may have taken effect.
    pub(super) is_repeat: bool,
}

/// An async closure whose future is `Send`, which `AsyncFn` cannot say.
pub(super) trait Task<'a, T>: Fn(Held<'a>) -> Self::Future + Sync {
    type Future: Future<Output = Result<T, Failure>> + Send;
}

impl<'a, T, W, F> Task<'a, T> for W
where
    W: Fn(Held<'a>) -> F + Sync,
    F: Future<Output = Result<T, Failure>> + Send,
{
    type Future = F;
}

impl Lease {
    /// `None` if another has it. `tables` are created if they are missing.
    pub(super) async fn take(
        db: &Postgres,
        name: &str,
        alone: bool,
        tables: &'static [OwnTable],
    ) -> Result<Option<Self>, Failure> {
        let mut lease = Self {
            db: db.clone(),
            name: name.to_owned(),
            tables,
            alone,
            holder: (getrandom::u64()? >> 1).cast_signed(),
            id: None,
            connection: None,
        };
        match lease.run(async |_| Ok(())).await {
            Err(error) if matches!(error.downcast_ref(), Some(Problem::StoreInUse)) => Ok(None),
            taken => Ok(taken.map(|()| Some(lease))?),
        }
    }

    /// As [`take`](Self::take), for a lock whose last holder the server may not have missed yet.
    pub(super) async fn take_soon(
        db: &Postgres,
        name: &str,
        alone: bool,
        tables: &'static [OwnTable],
    ) -> Result<Option<Self>, Failure> {
        for _ in 0..10 {
            match Self::take(db, name, alone, tables).await? {
                None => sleep(Duration::from_millis(100)).await,
                taken => return Ok(taken),
            }
        }
        Ok(None)
    }

    /// Does `work`, which must do no harm twice, through any outage that `opens` outlasts.
    pub(super) async fn run<T, W>(&mut self, work: W) -> Result<T, Error>
    where
        W: AsyncFn(Held<'_>) -> Result<T, Failure> + for<'a> Task<'a, T>,
    {
        let db = self.db.clone();
        let (mut call, mut is_repeat) = (db.shared.resilience.opens.start(), false);
        loop {
            match call
                .attempt_with(self.attempt(&work, is_repeat), as_it_says)
                .await
            {
                Ok(value) => return Ok(value),
                Err(error) => (call.retry(error).await).map_err(|it| never_an_items(it.into()))?,
            }
            is_repeat = true;
        }
    }

    /// The connection is held here meanwhile, so an attempt that is cut off takes it with it.
    async fn attempt<T>(
        &mut self,
        work: &impl for<'a> Task<'a, T>,
        is_repeat: bool,
    ) -> Result<T, Error> {
        let (connection, is_new) = match self.connection.take() {
            Some(connection) => (connection, false),
            None => (self.db.shared.pool.apart().await?, true),
        };
        let session = &connection.session;
        let done = async {
            let id = match self.id.filter(|_| !is_new) {
                Some(id) => id,
                None => Box::pin(self.lock(session)).await?,
            };
            work(Held {
                session,
                id,
                is_repeat,
            })
            .await
        };
        let done = done.await.map_err(error);
        match &done {
            Err(error) if error.is_read_only() => self.db.shared.pool.put_last(&connection),
            // To connect again would leave this run's calls in doubt meanwhile.
            Err(error) if is_new || error.sqlstate() != Some("40P01") => {}
            _ => self.connection = Some(connection),
        }
        done
    }

    async fn lock(&mut self, session: &Session) -> Result<i32, Failure> {
        if session.is_shared {
            return Err(Problem::Pooled.into());
        }
        let (client, is_first) = (&session.client, self.id.is_none());
        let (name, holder) = (
            (&self.name as _, Type::TEXT),
            (&self.holder as _, Type::INT8),
        );
        client.batch_execute(SETTINGS).await?;
        for table in [&TABLE].into_iter().chain(self.tables).filter(|_| is_first) {
            table.ensure(client).await?;
        }
        client
            .execute_typed(NAME, std::slice::from_ref(&name))
            .await?;
        for statement in [END_EARLIER, "SELECT pg_advisory_lock($1)"] {
            client
                .execute_typed(statement, std::slice::from_ref(&holder))
                .await?;
        }
        let values = [name.clone(), (&self.alone, Type::BOOL), holder.clone()];
        let row = client.query_typed_one(LOCK, &values).await?;
        let (id, mut is_ours) = (row.try_get(0)?, row.try_get(1)?);
        if is_ours && self.alone {
            is_ours = client
                .execute_typed(HOLD, &[name, holder, (&is_first, Type::BOOL)])
                .await?
                == 1;
        }
        match self.id {
            None if is_ours => Ok(*self.id.insert(id)),
            None => Err(Problem::StoreInUse.into()),
            Some(known) if is_ours && known == id => Ok(id),
            Some(_) => Err(Problem::StoreTaken.into()),
        }
    }
}
