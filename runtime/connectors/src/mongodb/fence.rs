//! Keeps an upsert that was given up on from landing after a later one.
//!
//! A server runs one command of a session at a time, and refuses one whose transaction number is below
//! the highest that it has seen there. A standalone server has no such numbers. There each command
//! expires by the server's clock, and one that has had no answer is waited out.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use ::mongodb::bson::raw::cstr;
use ::mongodb::bson::{DateTime, RawDocumentBuf, doc, rawdoc};
use ::mongodb::error::{ErrorKind, Result};
use ::mongodb::{Client, ClientSession, Database};
use tokio::time::{Instant, sleep_until};

/// The driver uses a session again, so the numbers rise across all of them.
static NEXT_NUMBER: AtomicI64 = AtomicI64::new(1);

/// For all attempts at one command.
pub(super) struct Fence {
    /// `None` on a standalone server.
    session: Option<ClientSession>,
    /// How long the next attempt has to arrive, and then to run.
    time: Duration,
    /// When the last attempt with no answer has expired.
    quiet_at: Option<Instant>,
}

impl Fence {
    pub(super) async fn has_numbers(client: &Client) -> Result<bool> {
        let admin = client.database("admin");
        let hello = admin.run_command(doc! { "hello": 1 }).await?;
        Ok(hello.contains_key("setName") || hello.get_str("msg").is_ok_and(|it| it == "isdbgrid"))
    }

    pub(super) fn new(session: Option<ClientSession>) -> Self {
        Self {
            session,
            time: Duration::from_secs(5),
            quiet_at: None,
        }
    }

    pub(super) async fn run(
        &mut self,
        on: &Database,
        mut command: RawDocumentBuf,
    ) -> Result<RawDocumentBuf> {
        if let Some(session) = &mut self.session {
            command.append(cstr!("txnNumber"), NEXT_NUMBER.fetch_add(1, Relaxed));
            return on.run_raw_command(command).session(session).as_raw().await;
        }
        let now = *(on.run_command(doc! { "hello": 1 }).await?).get_datetime("localTime")?;
        let time = self.time;
        // An expression has no way to raise an error but to bring one on.
        let end = DateTime::from_system_time(now.to_system_time() + time);
        let check = rawdoc! { "$cond": [{ "$lt": ["$$NOW", end] }, "1", "expired"] };
        command.append(cstr!("let"), rawdoc! { "check": { "$toInt": check } });
        command.append(cstr!("maxTimeMS"), time.as_millis() as i64);
        // It may be that the network or the server needs longer.
        self.time = Duration::from_secs(300).min(2 * time);
        self.quiet_at = Some(Instant::now() + 2 * time);
        let reply = on.run_raw_command(command).as_raw().await;
        if let Ok(_) | Err(ErrorKind::Command(_)) = reply.as_ref().map_err(|it| &*it.kind) {
            self.quiet_at = None;
        }
        reply
    }

    /// Waits until no attempt can still land.
    pub(super) async fn wait(&mut self) {
        if let Some(instant) = self.quiet_at.take() {
            sleep_until(instant).await;
        }
    }
}
