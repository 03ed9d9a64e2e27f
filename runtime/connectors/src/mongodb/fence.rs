//! Keeps an upsert that was given up on from landing after a later one.
//!
//! A server runs one command of a session at a time, and refuses one whose transaction number is
//! below the highest that it has seen there.

use std::sync::atomic::Ordering::Relaxed;

use ::mongodb::ClientSession;
use ::mongodb::bson::raw::cstr;
use ::mongodb::bson::{RawDocumentBuf, doc};
use ::mongodb::error::Result;

use super::MongoDb;

/// The session for all attempts at one batch.
pub(super) struct Fence<'a> {
    mongo: &'a MongoDb,
    session: Option<ClientSession>,
}

impl<'a> Fence<'a> {
    pub(super) fn new(mongo: &'a MongoDb) -> Self {
        Self {
            mongo,
            session: None,
        }
    }

    /// A server that is not in a replica set has no transaction numbers.
    pub(super) async fn is_possible(mongo: &MongoDb) -> Result<bool> {
        let admin = mongo.client().await?.database("admin");
        let hello = admin.run_command(doc! { "hello": 1 }).await?;
        Ok(hello.contains_key("setName") || hello.get_str("msg").is_ok_and(|it| it == "isdbgrid"))
    }

    /// Numbers `command`, and gives the session in which to send it.
    pub(super) async fn number(
        &mut self,
        command: &mut RawDocumentBuf,
    ) -> Result<&mut ClientSession> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.mongo.client().await?.start_session().await?,
        };
        // The driver uses a session again, so the numbers rise across all of them.
        command.append(
            cstr!("txnNumber"),
            self.mongo.0.upserts.fetch_add(1, Relaxed),
        );
        Ok(self.session.insert(session))
    }
}
