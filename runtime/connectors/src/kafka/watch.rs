//! Notices that a consumer gets nothing from a cluster that still answers.
//!
//! librdkafka waits for ever, often in silence, for a partition's leader or the group's coordinator.
//! So both are asked a question now and then. That has a thread of its own, since an answer that does
//! not come must not hold up the partitions that are well.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use steadline::Verdict;

use super::Error;
use super::client::spawn;
use super::error::{self, code_of};
use super::health::{MAX_WAIT, MIN_WAIT};
use super::member::{Member, ends};

/// Drop it only once the ledger is closed.
pub(super) struct Watch(Option<JoinHandle<()>>);

impl Watch {
    pub(super) fn start(consumer: Arc<BaseConsumer<Member>>) -> Result<Self, Error> {
        spawn(move || watch(&consumer)).map(Some).map(Self)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // After a panic the ledger is closed only when the source has seen this thread go.
        if let Some(watcher) = self.0.take().filter(|_| !thread::panicking()) {
            watcher.thread().unpark();
            drop(watcher.join());
        }
    }
}

fn watch(consumer: &BaseConsumer<Member>) {
    let member = consumer.context();
    let limit = member.group.topic.settings.resilience.source.retry_for;
    let wait = (limit / 4).clamp(MIN_WAIT, MAX_WAIT);
    let mut since = None;
    loop {
        thread::park_timeout(if since.is_some() { MIN_WAIT } else { wait });
        if member.ledger.is_closed() {
            return;
        }
        let asked = Instant::now();
        let Err((who, error)) = ask(consumer, wait) else {
            since = None;
            continue;
        };
        let code = code_of(&error);
        if since.is_none() {
            tracing::warn!(?code, "{who} is out of reach");
        }
        if since.get_or_insert(asked).elapsed() >= limit {
            let words = format!("{who} was out of reach for {limit:?}: {code}");
            return member.fail(error::coded(Verdict::Exhausted, code, words));
        }
    }
}

fn ask(consumer: &BaseConsumer<Member>, wait: Duration) -> Result<(), (&'static str, KafkaError)> {
    let member = consumer.context();
    let mut first = TopicPartitionList::new();
    first.add_partition(&member.group.topic.name, 0);
    let offsets = consumer.committed_offsets(first, wait);
    member.lacks_coordinator.store(offsets.is_err(), Relaxed);
    offsets.map_err(|error| ("the group's coordinator", error))?;

    let leaders = consumer.assignment().and_then(|ours| match ours.count() {
        0 => Ok(ours),
        _ => ends(consumer, &ours, wait),
    });
    leaders
        .map(drop)
        .map_err(|error| ("a partition's leader", error))
}
