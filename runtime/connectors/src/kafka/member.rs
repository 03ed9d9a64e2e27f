//! A consumer's dealings with its group: taking partitions, giving them up, and committing.
//!
//! All of it happens on the consumer's thread, so a commit can never race a revocation.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};
use steadline::{Revoker, Verdict};

use super::Error;
use super::Group;
use super::client::{Log, logs};
use super::error::{self, code_of};
use super::offsets::{Offsets, Token};
use crate::kit::lock;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const LOOKUP_PAUSE: Duration = Duration::from_millis(250);

/// For each partition, the offset to start from, if there is one.
type Starts = BTreeMap<i32, Option<i64>>;

/// What a source shares with its consumer's thread.
#[derive(Default)]
pub(super) struct Ledger {
    pub(super) offsets: Mutex<Offsets>,
    pub(super) revoker: OnceLock<Revoker<Token>>,
    settled: Condvar,
    /// The run is over, so nothing more will be sent or settled.
    is_closed: AtomicBool,
}

impl Ledger {
    pub(super) fn settle(&self, tokens: &[Token]) {
        lock(&self.offsets).settle(tokens);
        self.settled.notify_one();
    }

    pub(super) fn close(&self) {
        let _offsets = lock(&self.offsets);
        self.is_closed.store(true, Relaxed);
        self.settled.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }
}

pub(super) struct Member {
    pub(super) group: Group,
    pub(super) ledger: Arc<Ledger>,
    pub(super) log: Log,
    pub(super) lacks_coordinator: AtomicBool,
    assignments: AtomicU64,
    /// What went wrong in a rebalance or on another thread, which cannot return it.
    failure: Mutex<Option<Error>>,
    /// Why partitions went without their last commit, once the run was over.
    pub(super) missed_commit: OnceLock<Code>,
}

logs!(Member);

impl ConsumerContext for Member {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        change: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let is_eager = !matches!(
            consumer.rebalance_protocol(),
            RebalanceProtocol::Cooperative
        );
        let partitions: Vec<_> = list.elements().iter().map(|it| it.partition()).collect();
        let done = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // The group waits for an answer even if the partitions cannot be read.
            if let Err(error) = self.take(consumer, list) {
                self.fail(error);
            }
            tracing::info!(?partitions, "assigned");
            match is_eager {
                true => consumer.assign(list),
                false => consumer.incremental_assign(list),
            }
        } else {
            tracing::debug!(?partitions, "revoking");
            self.give_up(consumer, &partitions);
            tracing::info!(?partitions, "revoked");
            match is_eager {
                true => consumer.unassign(),
                false => consumer.incremental_unassign(list),
            }
        };
        if let Err(error) = done {
            self.fail(error::of_client(error));
        }
    }
}

impl Member {
    pub(super) fn new(group: Group, ledger: Arc<Ledger>) -> Self {
        Self {
            group,
            ledger,
            log: Log::default(),
            lacks_coordinator: AtomicBool::new(false),
            assignments: AtomicU64::new(0),
            failure: Mutex::default(),
            missed_commit: OnceLock::new(),
        }
    }

    pub(super) fn assignments(&self) -> u64 {
        self.assignments.load(Relaxed)
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }

    pub(super) fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
    }

    /// Commits what is settled, unless the partitions may be another consumer's by now.
    pub(super) fn commit(&self, consumer: &BaseConsumer<Self>) -> KafkaResult<()> {
        let due = lock(&self.ledger.offsets).due();
        if due.is_empty() {
            return Ok(());
        }
        if consumer.assignment_lost() {
            return Err(KafkaError::ConsumerCommit(Code::AssignmentLost));
        }
        let mut list = TopicPartitionList::new();
        for &(partition, offset) in &due {
            list.add_partition_offset(&self.group.topic.name, partition, Offset::Offset(offset))?;
        }
        consumer.commit(&list, CommitMode::Sync)?;
        lock(&self.ledger.offsets).note_committed(&due);
        Ok(())
    }

    /// Gives each partition in `list` the offset to start from.
    ///
    /// Left to the client, a group with no offset and one whose offset is gone would be treated
    /// alike, and only the first may go on in silence.
    fn take(
        &self,
        consumer: &BaseConsumer<Self>,
        list: &mut TopicPartitionList,
    ) -> Result<(), Error> {
        let assignment = self.assignments.fetch_add(1, Relaxed) + 1;
        let committed = self.committed(consumer, list)?;
        let mut starts = committed.clone();
        if self.group.starts_at_end && !starts.is_empty() && starts.values().all(Option::is_none) {
            let mut first = self.first_offsets(consumer)?;
            starts
                .iter_mut()
                .for_each(|(partition, it)| *it = first.remove(partition).flatten());
        }

        let mut offsets = lock(&self.ledger.offsets);
        for (partition, start) in starts {
            offsets.assign(partition, assignment, start, committed[&partition]);
            let start = start.map_or(Offset::Beginning, Offset::Offset);
            let set = list.set_partition_offset(&self.group.topic.name, partition, start);
            set.map_err(error::of_client)?;
        }
        Ok(())
    }

    /// Where `start_at_end` starts. A group that has an offset anywhere in the topic is not new, so a
    /// partition without one was added since, and all that is in it came after the group began.
    fn first_offsets(&self, consumer: &BaseConsumer<Self>) -> Result<Starts, Error> {
        let topic = &self.group.topic.name;
        let all = self.insist(|| {
            let metadata = consumer.fetch_metadata(Some(topic), LOOKUP_TIMEOUT)?;
            let mut all = TopicPartitionList::new();
            for partition in metadata.topics().iter().flat_map(|it| it.partitions()) {
                all.add_partition_offset(topic, partition.id(), Offset::End)?;
            }
            let none = KafkaError::MetadataFetch(Code::LeaderNotAvailable);
            Some(all).filter(|all| all.count() > 0).ok_or(none)
        })?;
        let committed = self.committed(consumer, &all)?;
        if committed.values().any(Option::is_some) {
            return Ok(committed);
        }
        let ends = self.insist(|| ends(consumer, &all, LOOKUP_TIMEOUT))?;
        // For every partition, or the other members would take theirs for ones that were added.
        if let Err(error) = consumer.commit(&ends, CommitMode::Sync) {
            tracing::warn!(code = ?code_of(&error), "a commit failed");
        }
        Ok(starts(&ends))
    }

    fn committed(
        &self,
        consumer: &BaseConsumer<Self>,
        list: &TopicPartitionList,
    ) -> Result<Starts, Error> {
        if list.count() == 0 {
            return Ok(Starts::new());
        }
        let answer =
            self.insist(|| whole(consumer.committed_offsets(list.clone(), LOOKUP_TIMEOUT)?))?;
        Ok(starts(&answer))
    }

    /// Asks until there is an answer, for as long as an outage may last.
    fn insist<T>(&self, ask: impl Fn() -> KafkaResult<T>) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            let code = match ask() {
                Ok(answer) => return Ok(answer),
                Err(error) => code_of(&error),
            };
            if let Some(error) = error::of_rights(code) {
                return Err(error);
            }
            let limit = self.group.topic.settings.resilience.source.retry_for;
            if self.ledger.is_closed() || began.elapsed() >= limit {
                let words = format!("the group's offsets could not be read: {code}");
                return Err(error::coded(Verdict::Exhausted, code, words));
            }
            thread::sleep(LOOKUP_PAUSE);
        }
    }

    /// Lets the partitions' items settle, and commits for the last time while they are still ours.
    /// What has not been started by then is left to the next owner.
    fn give_up(&self, consumer: &BaseConsumer<Self>, partitions: &[i32]) {
        let ledger = &*self.ledger;
        lock(&ledger.offsets).begin_to_leave(partitions);
        if !consumer.assignment_lost() {
            let is_busy = |it: &mut Offsets| !it.is_ready_to_leave() && !ledger.is_closed();
            let offsets = lock(&ledger.offsets);
            drop((ledger.settled).wait_timeout_while(offsets, self.group.handover, is_busy));
        }
        if let Some(revoker) = ledger.revoker.get() {
            revoker.revoke(|token| partitions.contains(&token.partition));
        }
        let committed = self.commit(consumer);
        let is_clean = lock(&ledger.offsets).leave();
        if let Err(error) = committed
            && !is_clean
        {
            let code = code_of(&error);
            tracing::warn!(
                ?code,
                "no commit before a rebalance; some messages will come again"
            );
            if ledger.is_closed() {
                self.missed_commit.get_or_init(|| code);
            }
        }
    }
}

/// Asks each partition's leader where it ends.
pub(super) fn ends(
    consumer: &BaseConsumer<Member>,
    partitions: &TopicPartitionList,
    wait: Duration,
) -> KafkaResult<TopicPartitionList> {
    let mut list = partitions.clone();
    list.set_all_offsets(Offset::End)?;
    whole(consumer.offsets_for_times(list, wait)?)
}

/// An answer, unless it is an error for any of its partitions.
fn whole(answer: TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    answer.elements().iter().try_for_each(|it| it.error())?;
    Ok(answer)
}

fn starts(answer: &TopicPartitionList) -> Starts {
    let each = answer.elements().into_iter();
    each.map(|it| (it.partition(), it.offset().to_raw().filter(|&it| it >= 0)))
        .collect()
}
