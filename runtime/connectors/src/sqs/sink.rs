//! A queue as the kit's [`Outbox`].

use std::time::Duration;

use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchOutput;
use steadline::Verdict;

use super::error::{call, is_about_an_entry, of_entry};
use super::wire::Outgoing;
use super::{Adapter, Error, MAX_BYTES};
use crate::broker::Message;
use crate::queue::{Entry, Outbox};

const CALL: &str = "SendMessageBatch";

/// For how long a FIFO queue remembers a deduplication id.
const MEMORY: Duration = Duration::from_secs(300);

impl Outbox for Adapter {
    type Connection = ();
    type Prepared = Outgoing;

    const BATCH: usize = super::BATCH;

    async fn connect(&self) -> Result<(), Error> {
        self.find().await.map(drop)
    }

    fn prepare(&self, message: Message) -> Result<Outgoing, Error> {
        let max_bytes = self.found.get().map_or(MAX_BYTES, |it| it.max_bytes);
        Outgoing::new(message, self.is_fifo, max_bytes)
    }

    async fn send(&self, (): &mut (), entries: &mut [Entry<Outgoing>]) -> Result<(), Error> {
        let mut request = self.client.send_message_batch();
        for (place, it) in entries.iter().enumerate() {
            let mut entry = it.message.entry.clone();
            entry.id = place.to_string();
            request = request.entries(entry);
        }
        let request = request.queue_url(&self.find().await?.url);
        match call(CALL, request.send()).await {
            Ok(answer) => {
                read(&answer, entries);
                Ok(())
            }
            // SQS turns a whole call down for some faults of one message, and does not say whose.
            Err(error) if error.code().is_some_and(is_about_an_entry) => {
                entries
                    .iter_mut()
                    .for_each(|it| it.message.goes_alone = true);
                Err(error.with_verdict(match entries.len() {
                    1 => Verdict::Permanent,
                    _ => Verdict::Refused,
                }))
            }
            Err(error) => Err(error),
        }
    }

    fn fit(&self, entries: &[Entry<Outgoing>]) -> usize {
        let mut bytes = 0;
        let fits = |it: &&Entry<Outgoing>| {
            bytes += it.message.bytes;
            bytes <= MAX_BYTES && !it.message.goes_alone
        };
        entries.iter().take(super::BATCH).take_while(fits).count()
    }

    fn concurrency(&self) -> usize {
        if self.is_fifo { 1 } else { super::CALLS }
    }

    fn drops_repeats_for(&self) -> Duration {
        if self.is_fifo { MEMORY } else { Duration::ZERO }
    }
}

fn read(answer: &SendMessageBatchOutput, entries: &mut [Entry<Outgoing>]) {
    let mut stored_groups = Vec::new();
    for (place, entry) in entries.iter_mut().enumerate().rev() {
        let (id, group) = (place.to_string(), &entry.message.entry.message_group_id);
        if answer.successful.iter().any(|it| it.id == id) {
            stored_groups.extend(group.clone());
            continue;
        }
        let failed = answer.failed.iter().find(|it| it.id == id);
        let unlisted = || Error::new(Verdict::Transient, "SQS left a message out of its answer");
        let error = failed.map_or_else(unlisted, |it| of_entry(CALL, it));
        let is_overtaken = group.as_ref().is_some_and(|it| stored_groups.contains(it));
        entry.outcome = Some(Err(match error.verdict() {
            Verdict::Refused | Verdict::Throttled(_) if is_overtaken => Error::new(
                Verdict::Exhausted,
                format!("{error} for one message, and stored a later one of its group"),
            ),
            _ => error,
        }));
    }
}
