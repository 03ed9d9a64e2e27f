//! A source's thread, which polls the consumer whatever the pipeline is doing.
//!
//! A consumer that stops polling misses rebalances and is put out of its group. So while the source
//! has no room, the thread still polls once a tick, which may bring one more message. Only when those
//! have piled up does it pause the partitions, since a pause throws away all that was fetched ahead.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Offset, TopicPartitionList};
use steadline::Verdict;
use tokio::sync::mpsc;

use super::Error;
use super::Group;
use super::client::{Reply, TICK};
use super::error::{self, code_of};
use super::health::Health;
use super::member::{Ledger, Member};
use super::offsets::Origin;
use super::record::{self, Name};
use super::watch::Watch;
use crate::broker::{Decoder, Rejected};
use crate::kit::lock;

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

/// How long the last commit is tried for.
pub(super) const LAST_COMMIT: Duration = Duration::from_secs(10);

/// A chunk is full at either of these.
const FULL: Size = Size {
    messages: 512,
    bytes: 1 << 20,
};

/// The partitions are paused when a chunk that waits has reached either of these.
const OVERFULL: Size = Size {
    messages: 1024,
    bytes: 4 << 20,
};

struct Size {
    messages: usize,
    bytes: usize,
}

pub(super) struct Fetched<T> {
    pub(super) item: Result<T, Box<Rejected>>,
    pub(super) name: Name,
    pub(super) origin: Origin,
}

/// Messages on their way to the source, and what ends the source after them.
pub(super) struct Chunk<T> {
    pub(super) messages: Vec<Fetched<T>>,
    pub(super) failure: Option<Error>,
    bytes: usize,
}

impl<T> Chunk<T> {
    fn with_capacity(messages: usize) -> Self {
        Self {
            messages: Vec::with_capacity(messages),
            failure: None,
            bytes: 0,
        }
    }

    fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.failure.is_none()
    }

    fn has_reached(&self, size: &Size) -> bool {
        self.messages.len() >= size.messages || self.bytes >= size.bytes
    }
}

pub(super) struct Poller<T> {
    consumer: Arc<BaseConsumer<Member>>,
    health: Health,
    decoder: Arc<Decoder<T>>,
    chunk: Chunk<T>,
    chunks: mpsc::Sender<Chunk<T>>,
    paused: Vec<TopicPartitionList>,
    /// For each partition, the offset after the last message that was polled.
    polled: BTreeMap<i32, i64>,
    has_failed: bool,
}

impl<T> Poller<T> {
    pub(super) fn open(
        group: Group,
        decoder: Arc<Decoder<T>>,
        ledger: Arc<Ledger>,
        chunks: mpsc::Sender<Chunk<T>>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        let topic = group.topic.clone();
        let config = topic.settings.consumer(&group.name, group.skips_deleted);
        let consumer: BaseConsumer<_> =
            (config.create_with_context(Member::new(group, ledger))).map_err(error::of_client)?;
        let (log, limit) = (
            &consumer.context().log,
            topic.settings.resilience.source.retry_for,
        );
        let poll = || while consumer.poll(TICK).is_some() {};
        let health = Health::connect(consumer.client(), log, &topic, limit, is_wanted, poll)?;
        consumer
            .subscribe(&[&topic.name])
            .map_err(error::of_client)?;
        Ok(Self {
            consumer: Arc::new(consumer),
            health,
            decoder,
            chunk: Chunk::with_capacity(0),
            chunks,
            paused: Vec::new(),
            polled: BTreeMap::new(),
            has_failed: false,
        })
    }

    /// Polls until the ledger is closed, says how the last commit went, and leaves the group.
    pub(super) fn run(mut self, last_commit: Reply<()>) {
        let watch = Watch::start(self.consumer.clone());
        let watch = watch.map_err(|error| self.fail(error)).ok();
        let mut commit_at = Instant::now() + COMMIT_INTERVAL;
        while !self.member().ledger.is_closed() {
            self.fill();
            self.hand_over();
            if commit_at <= Instant::now() {
                if let Err(error) = self.commit_and_check() {
                    self.fail(error);
                }
                commit_at = Instant::now() + COMMIT_INTERVAL;
            }
        }
        drop(last_commit.send(self.commit_last()));
        drop(watch);
    }

    fn member(&self) -> &Member {
        self.consumer.context()
    }

    /// Polls at least once, and on while messages are ready and the chunk has room.
    fn fill(&mut self) {
        let consumer = self.consumer.clone();
        let mut wait = if self.chunk.is_empty() {
            TICK
        } else {
            Duration::ZERO
        };
        while let Some(polled) = consumer.poll(mem::take(&mut wait)) {
            let handled = match polled {
                Ok(_) if self.has_failed => self.pause(),
                Ok(message) => self.push(&message),
                Err(error) => self.judge(&error),
            };
            if let Err(error) = handled {
                self.fail(error);
            }
            if self.has_failed || self.chunk.has_reached(&FULL) {
                break;
            }
        }
        if let Some(error) = self.member().take_failure() {
            self.fail(error);
        }
    }

    fn push(&mut self, message: &BorrowedMessage<'_>) -> Result<(), Error> {
        let (partition, offset) = (message.partition(), message.offset());
        let item = catch_unwind(AssertUnwindSafe(|| record::decode(message, &self.decoder)));
        let item = item.map_err(|_| {
            error::fatal(format!(
                "the decoder panicked at offset {offset} of partition {partition}"
            ))
        })?;
        let member = self.member();
        let fetched = Fetched {
            item,
            name: Name::of(message, member.group.topic.has_ids),
            origin: Origin {
                partition,
                offset,
                assignments: member.assignments(),
            },
        };
        self.polled.insert(partition, offset + 1);
        self.chunk.messages.push(fetched);
        self.chunk.bytes += message.payload_len() + message.key_len();
        if self.chunk.has_reached(&OVERFULL) && self.chunks.capacity() == 0 {
            self.pause()?;
        }
        Ok(())
    }

    fn judge(&self, error: &KafkaError) -> Result<(), Error> {
        let complaint = self.member().log.last();
        let reason = complaint.map_or_else(|| error.to_string(), |it| it.reason);
        match error {
            KafkaError::MessageConsumptionFatal(_) => Err(error::fatal(reason)),
            _ => error::of_consumer(code_of(error), &reason).map_or(Ok(()), Err),
        }
    }

    /// Ends the source. The thread goes on, to commit what is settled while the pipeline drains.
    fn fail(&mut self, error: Error) {
        if !mem::replace(&mut self.has_failed, true) {
            self.chunk.failure = Some(error);
        }
    }

    fn hand_over(&mut self) {
        if self.chunk.is_empty() {
            return;
        }
        let Ok(room) = self.chunks.try_reserve() else {
            // The source unparks this thread when it takes a chunk.
            return thread::park_timeout(TICK);
        };
        let next = Chunk::with_capacity(self.chunk.messages.len());
        room.send(mem::replace(&mut self.chunk, next));
        if let Err(error) = self.resume() {
            self.fail(error);
        }
    }

    /// It is called again for a message from a partition that was assigned since.
    fn pause(&mut self) -> Result<(), Error> {
        let assigned = self.consumer.assignment().map_err(error::of_client)?;
        self.consumer.pause(&assigned).map_err(error::of_client)?;
        tracing::debug!("fetching is paused until the pipeline has room");
        self.paused.push(assigned);
        Ok(())
    }

    /// Revoked partitions are resumed too, or they would still be paused if they came back.
    fn resume(&mut self) -> Result<(), Error> {
        (self.paused.drain(..))
            .try_for_each(|list| self.consumer.resume(&list))
            .map_err(error::of_client)
    }

    fn commit_and_check(&mut self) -> Result<(), Error> {
        let member = self.consumer.context();
        // A commit would wait for the coordinator, and nothing would be read meanwhile.
        if !self.health.check(self.consumer.client(), &member.log)?
            || member.lacks_coordinator.load(Relaxed)
        {
            return Ok(());
        }
        self.pass_markers();
        let Err(error) = member.commit(&self.consumer) else {
            return Ok(());
        };
        // The next commit will cover this one's offsets.
        let code = code_of(&error);
        tracing::warn!(?code, "a commit failed");
        error::of_rights(code).map_or(Ok(()), Err)
    }

    /// Moves past the transaction markers that follow a partition's last message. An offset that
    /// stayed before them would be out of range once they are deleted, with nothing lost.
    fn pass_markers(&self) {
        // After a failure, the client's position may be past messages that were never sent.
        let Some(positions) = self.consumer.position().ok().filter(|_| !self.has_failed) else {
            return;
        };
        let mut offsets = lock(&self.member().ledger.offsets);
        for it in positions.elements() {
            if let Some(&polled) = self.polled.get(&it.partition())
                && let Offset::Offset(position) = it.offset()
                && polled < position
            {
                offsets.pass(it.partition(), polled..position);
            }
        }
    }

    /// There is no next commit to cover this one, so it waits for a rebalance or an outage to pass.
    fn commit_last(&self) -> Result<(), Error> {
        self.pass_markers();
        let began = Instant::now();
        while let Err(error) = self.member().commit(&self.consumer) {
            let code = code_of(&error);
            if let Some(error) = error::of_rights(code) {
                return Err(error);
            } else if began.elapsed() >= LAST_COMMIT {
                return Err(uncommitted(code));
            }
            // Whatever this brings is not in the ledger, and so is never committed.
            drop(self.consumer.poll(Duration::ZERO));
            thread::sleep(4 * TICK);
        }
        // A partition that was revoked meanwhile took its uncommitted offsets with it.
        let missed = self.member().missed_commit.get();
        missed.map_or(Ok(()), |code| Err(uncommitted(code)))
    }
}

pub(super) fn uncommitted(cause: impl std::fmt::Display) -> Error {
    let words = format!("the last commit failed, so some messages will come again: {cause}");
    Error::new(Verdict::Exhausted, words)
}
