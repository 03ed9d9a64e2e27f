//! `map`, `filter`, `flatten`, `batch`, `take` and `merge`.

use std::convert::identity;
use std::task::Context;
use std::{mem, vec};

use super::Step;
use crate::flow::{Batcher, Burst, Capacity, Chunk, End, Inlet};
use crate::identity::Identity;
use crate::run::{BranchDone, NodeEnv, NodeError};
use crate::settle::{Claim, ItemMeta, claims_of};

/// What comes of each item.
pub(crate) enum Gives<Out> {
    One,
    AtMostOne,
    /// Parts, each with an identity of its own, from its place or its value.
    Parts(fn(u64, &Out) -> u64),
}

/// Turns each item into any number: one for `map`, one or none for `filter`, its parts for `flatten`.
pub(crate) struct FlatMap<T, F, Out> {
    inlet: Inlet<T>,
    change: F,
    gives: Gives<Out>,
    /// How many results the latest items gave each, and at least one.
    parts: usize,
    /// Follows how quickly items come through. A filter's reader sees only those that pass.
    speed: Burst,
    /// How many items had an outcome at the last account.
    accounted: u64,
    /// Since then: how many gave nothing, the claims that were copied, and those that are done with.
    skipped: u64,
    held: Vec<Claim>,
    released: Vec<Claim>,
}

impl<T, F, Out> FlatMap<T, F, Out> {
    pub(crate) fn new(inlet: Inlet<T>, change: F, gives: Gives<Out>) -> Self {
        Self {
            speed: Burst::new(inlet.env.run.started),
            inlet,
            change,
            gives,
            parts: 1,
            accounted: 0,
            skipped: 0,
            held: Vec::new(),
            released: Vec::new(),
        }
    }

    /// The items before this index have had their outcome.
    fn account(&mut self, done: u64) {
        let (skipped, env) = (mem::take(&mut self.skipped), &self.inlet.env);
        (env.counters.delivered).add(done - mem::replace(&mut self.accounted, done) - skipped);
        env.counters.skipped.add(skipped);
        env.run.ledger.hold(&mem::take(&mut self.held));
        env.run.ledger.release(&mem::take(&mut self.released));
    }
}

/// The loops for items with no metadata. As arguments, their vectors are known not to overlap.
#[inline(never)]
fn flat_map<T, Results: IntoIterator>(
    items: &mut vec::IntoIter<T>,
    mut change: impl FnMut(T) -> Results,
    gives: &Gives<Results::Item>,
    results: &mut Vec<Results::Item>,
    limit: usize,
    skipped: &mut u64,
) {
    let count = items.len().min(limit - results.len());
    let mut next = || change(items.next().expect("it is counted")).into_iter();
    match gives {
        // With a known count, the loop checks no capacity and can be vectorised.
        Gives::One => results.extend((0..count).map(|_| next().next().expect("it gives one"))),
        Gives::AtMostOne => (0..count).for_each(|_| match next().next() {
            Some(result) => results.push(result),
            None => *skipped += 1,
        }),
        Gives::Parts(_) => {
            for item in items {
                let before = results.len();
                // A bare `Vec` would go through `memcpy`, which is slow for a few parts.
                #[expect(clippy::map_identity)]
                results.extend(change(item).into_iter().map(identity));
                *skipped += u64::from(results.len() == before);
                if results.len() >= limit {
                    break;
                }
            }
        }
    }
}

impl<T, F, Results> Step for FlatMap<T, F, Results::Item>
where
    T: Send + 'static,
    F: FnMut(T) -> Results + Send + 'static,
    Results: IntoIterator<Item: 'static>,
{
    type Out = Results::Item;

    fn advance(
        &mut self,
        chunk: &mut Chunk<Self::Out>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let (first, limit) = (chunk.len(), chunk.len() + capacity.of::<Self::Out>());
        let (capacity, name) = match self.gives {
            // The reader's capacity counts parts, of which a few wholes may have enough.
            Gives::Parts(name) => (
                Capacity::new(capacity.wanted.div_ceil(self.parts)),
                Some(name),
            ),
            Gives::AtMostOne => (capacity.at_least(self.speed.capacity().wanted), None),
            Gives::One => (capacity, None),
        };
        if self.inlet.available(capacity, cx) == 0 {
            return self.inlet.end();
        }
        let unread = &mut self.inlet.unread;
        while chunk.len() < limit && unread.has_metas() {
            let (Some((item, meta)), before) = (unread.pop(), chunk.len()) else {
                break;
            };
            for (place, result) in (0_u64..).zip((self.change)(item)) {
                let part = meta.map(|it| name.map_or(it, |name| it.part(name(place, &result))));
                chunk.push(result, part.as_ref());
                self.held
                    .extend(part.and_then(|it| it.claim).filter(|_| place > 0));
            }
            let left_out = chunk.len() == before;
            self.released
                .extend(meta.and_then(|it| it.claim).filter(|_| left_out));
            self.skipped += u64::from(left_out);
        }
        while chunk.len() < limit && unread.len() > 0 {
            let (change, skipped) = (&mut self.change, &mut self.skipped);
            flat_map(
                &mut unread.items,
                change,
                &self.gives,
                &mut chunk.items,
                limit,
                skipped,
            );
        }
        let items = (self.inlet.next_index() - self.accounted) as usize;
        self.parts = ((chunk.len() - first) / items.max(1)).max(1);
        if let Gives::AtMostOne = self.gives {
            self.speed.spend(items);
            self.speed.end_burst();
        }
        self.account(self.inlet.next_index());
        if chunk.len() == first {
            // There may be more to read, but other tasks get their turn first.
            cx.waker().wake_by_ref();
        }
        self.inlet.end()
    }

    fn interrupt(&mut self, error: NodeError) -> NodeError {
        // The item that was taken last has panicked.
        self.account(
            self.inlet
                .next_index()
                .saturating_sub(1)
                .max(self.accounted),
        );
        self.inlet.blame(error)
    }
}

pub(crate) struct Batch<T>(pub(crate) Inlet<T>, pub(crate) Batcher<T>);

impl<T: Send + 'static> Step for Batch<T> {
    type Out = Vec<T>;

    fn advance(
        &mut self,
        chunk: &mut Chunk<Vec<T>>,
        Capacity { wanted, .. }: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let Self(inlet, batcher) = self;
        // The next batch builds up in the link while the reader is busy with this one.
        let size = inlet.env.config.batch;
        let capacity = Capacity {
            least: Capacity::new(0).least.max(size),
            ..Capacity::new(wanted.saturating_mul(size))
        };
        let limit = chunk.len() + wanted;
        while chunk.len() < limit && batcher.is_ready(inlet, capacity, cx) {
            let batch = batcher.take(Chunk::default());
            inlet.env.counters.delivered.add(batch.len() as u64);
            let meta = merged(&batch, &inlet.env);
            chunk.push(batch.items, meta.as_ref());
        }
        inlet.end().filter(|_| batcher.len() == 0)
    }
}

/// The metadata of a whole batch. It has an identity only if all of its items have.
fn merged<T>(batch: &Chunk<T>, env: &NodeEnv) -> Option<ItemMeta> {
    let mut identities = (0..batch.len()).map(|place| batch.meta(place)?.identity);
    Some(ItemMeta {
        ordinal: batch.metas.iter().flatten().map(|it| it.ordinal).min()?,
        identity: identities.try_fold(env.identity, |all, next| Some(Identity::and(all, next?))),
        claim: env.run.ledger.group(claims_of(&batch.metas).collect()),
        derived: true,
        fleeting: true,
    })
}

pub(crate) struct Take<T> {
    pub(crate) inlet: Inlet<T>,
    pub(crate) left: u64,
    pub(crate) branches: Vec<BranchDone>,
}

impl<T: Send + 'static> Step for Take<T> {
    type Out = T;

    fn advance(
        &mut self,
        chunk: &mut Chunk<T>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let left = usize::try_from(self.left).unwrap_or(usize::MAX);
        let count = if left > 0 {
            self.inlet.available(capacity.at_most(left), cx).min(left)
        } else {
            0
        };
        chunk.take_from(&mut self.inlet.unread, count);
        self.inlet.env.counters.delivered.add(count as u64);
        self.left -= count as u64;
        if self.left > 0 {
            return self.inlet.end();
        }
        self.branches.iter().for_each(BranchDone::set);
        Some(End::Complete)
    }
}

pub(crate) struct Merge<T>(pub(crate) [Inlet<T>; 2]);

impl<T: Send + 'static> Step for Merge<T> {
    type Out = T;

    fn advance(
        &mut self,
        chunk: &mut Chunk<T>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        for (side, inlet) in (0_u64..).zip(&mut self.0) {
            let count = inlet.available(capacity, cx).min(capacity.of::<T>());
            for meta in chunk
                .take_from(&mut inlet.unread, count)
                .iter_mut()
                .flatten()
            {
                // Both sides may carry copies of one item, which are two items from here on.
                *meta = meta.part(side);
            }
            inlet.env.counters.delivered.add(count as u64);
        }
        self.0[0].end().min(self.0[1].end())
    }
}
