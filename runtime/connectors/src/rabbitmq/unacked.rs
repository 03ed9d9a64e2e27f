//! Which deliveries of one channel are owed an acknowledgement, and the fewest that pay for some of them.

use std::collections::BTreeSet;

pub(super) struct Ack {
    pub(super) tag: u64,
    /// It covers every earlier tag too.
    pub(super) multiple: bool,
}

#[derive(Default)]
pub(super) struct Unacked {
    owed: BTreeSet<u64>,
    last_tag: u64,
    /// The tags up to this one went to an earlier consumer on the same channel.
    consumer_since: u64,
    owed_to_consumer: usize,
}

impl Unacked {
    /// Tags are consecutive. Any that is still on its way must not be covered by a later one's ack.
    pub(super) fn arrived_up_to(&mut self, tag: u64) {
        for tag in self.last_tag + 1..=tag {
            self.owed.insert(tag);
            self.owed_to_consumer += 1;
        }
        self.last_tag = self.last_tag.max(tag);
    }

    /// The acknowledgements to send, in this order.
    pub(super) fn settle(&mut self, tags: impl Iterator<Item = u64>) -> Vec<Ack> {
        let tags = Vec::from_iter(tags.filter(|tag| self.owed.remove(tag)));
        self.owed_to_consumer -= tags.iter().filter(|&&it| it > self.consumer_since).count();
        // The others go one by one, so that a slow message does not use up the prefetch.
        let first_owed = self.owed.first().copied().unwrap_or(u64::MAX);
        let prefix = tags.iter().filter(|&&tag| tag < first_owed).max();
        let others = tags.iter().filter(|&&tag| tag > first_owed);
        let ack = |multiple| move |&tag| Ack { tag, multiple };
        let prefix = prefix.map(ack(true)).into_iter();
        prefix.chain(others.map(ack(false))).collect()
    }

    /// How many deliveries count against the present consumer's prefetch.
    pub(super) fn owed_to_consumer(&self) -> usize {
        self.owed_to_consumer
    }

    pub(super) fn consumer_replaced(&mut self) {
        (self.consumer_since, self.owed_to_consumer) = (self.last_tag, 0);
    }
}
