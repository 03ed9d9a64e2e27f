//! Tells an outage from a quiet topic, and times it.
//!
//! librdkafka reconnects for ever. It says when a connection fails, but not when one is back, so
//! after a complaint the cluster is asked about the topic until it answers.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use steadline::Verdict;

use super::Error;
use super::Topic;
use super::client::{Complaint, Log, TICK};
use super::error::{self, code_of};

pub(super) const MIN_WAIT: Duration = Duration::from_millis(250);
pub(super) const MAX_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Health {
    topic: Arc<str>,
    limit: Duration,
    /// When the trouble began that no answer has ended yet.
    since: Option<Instant>,
    cause: Option<Complaint>,
    /// The topic has been found, so a broker that denies it may only have just restarted.
    is_open: bool,
}

impl Health {
    /// Waits for the cluster's first answer. From then on, an outage may last for `limit`.
    pub(super) fn connect<C: ClientContext>(
        client: &Client<C>,
        log: &Log,
        topic: &Topic,
        limit: Duration,
        is_wanted: &dyn Fn() -> bool,
        poll: impl Fn(),
    ) -> Result<Self, Error> {
        let mut health = Self {
            topic: topic.name.clone(),
            limit: topic.settings.connect_timeout,
            since: Some(Instant::now()),
            cause: None,
            is_open: false,
        };
        while is_wanted() && !health.check(client, log)? {
            poll();
            if let Some(complaint) = log.last().filter(Complaint::is_about_security) {
                return Err(error::fatal(complaint.reason));
            }
        }
        (health.limit, health.is_open) = (limit, true);
        Ok(health)
    }

    /// Whether the cluster is within reach. It blocks only after a complaint.
    pub(super) fn check<C: ClientContext>(
        &mut self,
        client: &Client<C>,
        log: &Log,
    ) -> Result<bool, Error> {
        if let Some(complaint) = log.take() {
            self.since.get_or_insert_with(Instant::now);
            complaint.follow(&mut self.cause);
        }
        let Some(since) = self.since else {
            return Ok(true);
        };
        // The wait grows, so that a slow answer is not taken for none.
        let wait = since.elapsed().clamp(MIN_WAIT, MAX_WAIT);
        let problem = match client.fetch_metadata(Some(&self.topic), wait) {
            Ok(answer) => answer
                .topics()
                .first()
                .and_then(|it| it.error())
                .map(Code::from),
            Err(error) => Some(code_of(&error)),
        };
        let Some(code) = problem else {
            (self.since, self.cause) = (None, None);
            return Ok(true);
        };
        thread::sleep(TICK);
        let lasting = if self.is_open {
            error::of_rights
        } else {
            error::of_topic
        };
        if let Some(error) = lasting(code) {
            return Err(error);
        }
        // The first wait can end before the client has said what is wrong.
        if since.elapsed() < self.limit.max(2 * MIN_WAIT) {
            tracing::debug!(?code, "the cluster is out of reach");
            return Ok(false);
        }
        let cause = (self.cause.as_ref()).map_or_else(|| code.to_string(), |it| it.reason.clone());
        let words = format!("the cluster was out of reach for {:?}: {cause}", self.limit);
        // Until a node is open, it is for `opens` to try again.
        let verdict = if self.is_open {
            Verdict::Exhausted
        } else {
            Verdict::Refused
        };
        Err(error::coded(verdict, code, words))
    }
}
