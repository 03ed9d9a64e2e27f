//! Looks items up in the journal before they are called, so that one with an outcome there costs
//! neither a call nor a turn, and tells the scheduler nothing about the service.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::codec::Codec;
use crate::failure::Failure;
use crate::flow::{Capacity, Inlet};
use crate::identity::Key;
use crate::run::NodeEnv;
use crate::settle::ItemMeta;
use crate::store::{Change, Entry, Reply};

pub(super) struct Arrival<T, Out> {
    pub(super) item: T,
    pub(super) meta: Option<ItemMeta>,
    /// What an earlier call has left.
    pub(super) outcome: Option<Result<Out, Failure>>,
}

/// The items that have come and been looked up, in order.
pub(super) struct Recall<T, Out> {
    pub(super) arrived: VecDeque<Arrival<T, Out>>,
    /// Those that come after them, with their keys.
    asked: Vec<(T, Option<ItemMeta>, Option<Key>)>,
    reply: Option<Reply<Vec<Option<Entry>>>>,
}

impl<T, Out: 'static> Recall<T, Out> {
    /// Whether a node can find anything that it has not just stored itself.
    pub(super) fn is_needed(env: &NodeEnv) -> bool {
        let journal = env
            .run
            .journal
            .as_ref()
            .filter(|_| env.config.may_need_journal);
        env.keeps_letters()
            || journal.is_some_and(|it| it.is_shared() || it.has_entries_of(env.identity))
    }

    pub(super) fn new() -> Self {
        Self {
            arrived: VecDeque::new(),
            asked: Vec::new(),
            reply: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arrived.is_empty() && self.asked.is_empty()
    }

    /// Takes in an answer, and asks about the next items while the node works on these.
    pub(super) fn poll(
        &mut self,
        inlet: &mut Inlet<T>,
        mut capacity: Capacity,
        cx: &mut Context<'_>,
    ) {
        let config = &inlet.env.config;
        // One answer must last all the node's calls until the next.
        let enough = (config.live.concurrency().max.saturating_mul(config.batch)).min(10_000);
        capacity.least = capacity.least.max(enough);
        while self.poll_reply(&inlet.env, cx)
            && self.arrived.len() < capacity.of::<T>()
            && inlet.available(capacity, cx) > 0
        {
            let (env, journal) = (&*inlet.env, inlet.env.run.journal.as_ref());
            let stores = env.config.writes_once() || env.config.remember || env.keeps_letters();
            let journal = journal.filter(|it| stores || it.has_entries_of(env.identity));
            while let Some((item, meta)) = inlet.unread.pop() {
                let identity = journal.and(meta).and_then(|it| it.lasting_identity());
                let key = identity.map(|it| Key::new(env.identity.and(it)));
                self.asked.push((item, meta, key));
            }
            let reads = self
                .asked
                .iter()
                .filter_map(|it| Some((it.2?, Change::Read)));
            self.reply = journal.map(|it| it.store.apply(reads.collect()));
        }
    }

    /// Says whether nothing is being asked any more.
    fn poll_reply(&mut self, env: &NodeEnv, cx: &mut Context<'_>) -> bool {
        let mut entries = Vec::new().into_iter();
        if let Some(reply) = &mut self.reply {
            let Poll::Ready(answer) = Pin::new(reply).poll(cx) else {
                return false;
            };
            self.reply = None;
            // A store that has failed has their calls refused.
            entries = env.run.check_store(answer).unwrap_or_default().into_iter();
        }
        for (item, meta, key) in self.asked.drain(..) {
            let entry = key.and_then(|_| entries.next().flatten());
            let outcome = entry.and_then(|it| Codec::outcome(&env.config, &it));
            if let (Some(_), Some(key), Some(meta), Some(journal)) =
                (&outcome, key, &meta, &env.run.journal)
            {
                journal.tie(key, meta, &env.run.ledger);
            }
            self.arrived.push_back(Arrival {
                item,
                meta,
                outcome,
            });
        }
        true
    }
}
