//! Which deliveries a source owes an acknowledgement, and which acknowledgements pay that.
//!
//! A delivery's tag means something only on the channel that it came by. When that channel is lost,
//! the broker delivers its messages again, though the pipeline may still hold them or have finished
//! them since. One that has an identity is then recognised, and is not sent through twice.
//!
//! Only a message that is alike in every part can be mistaken for it. Even then each settlement pays
//! for one acknowledgement at most, so as many go through the pipeline as are taken from the queue.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use steadline::Identity;

/// What travels with an item, and comes back when it is settled.
pub(super) struct Token {
    epoch: u64,
    tag: u64,
    identity: Option<Identity>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Ack {
    pub(super) tag: u64,
    /// It covers every earlier tag too.
    pub(super) multiple: bool,
}

pub(super) enum Arrival {
    New(Token),
    /// The pipeline holds an earlier delivery, whose settlement will acknowledge this one.
    Held,
    /// An earlier delivery was settled, so this token can be settled at once.
    Done(Token),
}

/// What has become of a message whose channel was lost.
enum Orphan {
    Held { redelivered_as: Option<u64> },
    Done,
}

#[derive(Default)]
pub(super) struct Unacked {
    /// How many channels have been lost.
    epoch: u64,
    owed: BTreeMap<u64, Option<Identity>>,
    last_tag: u64,
    /// The tags up to this one went to an earlier consumer on the same channel.
    consumer_since: u64,
    owed_to_consumer: usize,
    orphans: HashMap<Identity, Orphan>,
}

impl Unacked {
    pub(super) fn arrived(
        &mut self,
        tag: u64,
        identity: Option<Identity>,
        redelivered: bool,
    ) -> Arrival {
        // Tags are consecutive. Any that is still on its way must not be covered by a later one's ack.
        for tag in self.last_tag + 1..=tag {
            self.owed.insert(tag, None);
            self.owed_to_consumer += 1;
        }
        self.last_tag = self.last_tag.max(tag);
        self.owed.insert(tag, identity);

        let token = Token {
            epoch: self.epoch,
            tag,
            identity,
        };
        let Some(identity) = identity.filter(|_| redelivered) else {
            return Arrival::New(token);
        };
        match self.orphans.get_mut(&identity) {
            Some(Orphan::Held { redelivered_as }) if redelivered_as.is_none() => {
                *redelivered_as = Some(tag);
                Arrival::Held
            }
            Some(Orphan::Done) => {
                self.orphans.remove(&identity);
                Arrival::Done(token)
            }
            _ => Arrival::New(token),
        }
    }

    /// The acknowledgements to send on the present channel, in this order.
    pub(super) fn settle(&mut self, tokens: Vec<Token>) -> Vec<Ack> {
        let tags = tokens.into_iter().filter_map(|it| self.present_tag(it));
        let tags: Vec<_> = tags.collect();
        for tag in &tags {
            self.owed.remove(tag);
            self.owed_to_consumer -= usize::from(*tag > self.consumer_since);
        }
        // The others go one by one, so that a slow message does not use up the prefetch.
        let first_owed = self.owed.keys().next().copied().unwrap_or(u64::MAX);
        let prefix = tags.iter().filter(|&&tag| tag < first_owed).max();
        let others = tags.iter().filter(|&&tag| tag > first_owed);
        let ack = |multiple| move |&tag| Ack { tag, multiple };
        let prefix = prefix.map(ack(true)).into_iter();
        prefix.chain(others.map(ack(false))).collect()
    }

    fn present_tag(&mut self, token: Token) -> Option<u64> {
        if token.epoch == self.epoch {
            return Some(token.tag);
        }
        let identity = token.identity?;
        let orphan = self.orphans.get_mut(&identity)?;
        let Orphan::Held { redelivered_as } = mem::replace(orphan, Orphan::Done) else {
            return None;
        };
        if redelivered_as.is_some() {
            self.orphans.remove(&identity);
        }
        redelivered_as
    }

    pub(super) fn channel_lost(&mut self) {
        let Self { epoch, owed, .. } = self;
        // What was done and has not come back by now went to another consumer.
        let earlier = self.orphans.drain();
        let held =
            earlier.filter_map(|(it, orphan)| (!matches!(orphan, Orphan::Done)).then_some(it));
        let redelivered_as = None;
        let orphans = (held.chain(owed.values().flatten().copied()))
            .map(|identity| (identity, Orphan::Held { redelivered_as }));
        *self = Self {
            epoch: *epoch + 1,
            orphans: orphans.collect(),
            ..Self::default()
        };
    }

    pub(super) fn owed(&self) -> usize {
        self.owed.len()
    }

    /// How many deliveries count against the present consumer's prefetch.
    pub(super) fn owed_to_consumer(&self) -> usize {
        self.owed_to_consumer
    }

    pub(super) fn consumer_replaced(&mut self) {
        (self.consumer_since, self.owed_to_consumer) = (self.last_tag, 0);
    }
}
