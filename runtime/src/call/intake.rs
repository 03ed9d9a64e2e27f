//! What stands between a node's input and its calls, for a node that cannot take items as they come.
//!
//! An item gets its index when it leaves here.

use std::sync::Arc;
use std::task::Context;

use super::by_index::ByIndex;
use super::lanes::Lanes;
use super::recall::{Arrival, Recall};
use crate::flow::{Capacity, Chunk, Inlet};
use crate::settle::ItemMeta;

pub(crate) type Measure<T> = Arc<dyn Fn(&T) -> u64 + Send + Sync>;

/// What a node has been told how to read from an item.
pub(crate) struct Measures<T: ?Sized> {
    /// The hash of its key. Two keys with one hash only wait for each other.
    pub(crate) order: Option<Measure<T>>,
    pub(crate) bytes: Option<Measure<T>>,
    pub(crate) cost: Option<Measure<T>>,
}

impl<T: ?Sized> Default for Measures<T> {
    fn default() -> Self {
        Self {
            order: None,
            bytes: None,
            cost: None,
        }
    }
}

/// What an item holds until it is delivered.
#[derive(Clone, Copy, Default)]
struct Holding {
    key: u64,
    bytes: u64,
}

type Entry<T> = (T, Option<ItemMeta>, Holding);

pub(super) struct Intake<T, Out> {
    pub(super) input: Inlet<T>,
    recall: Option<Recall<T, Out>>,
    measures: Measures<T>,
    lanes: Lanes<Entry<T>>,
    /// The items that may be called, and have yet to be fed to the node.
    ready: Chunk<T>,
    /// By index, for those and for the ones in the node.
    holdings: ByIndex<Holding>,
    bytes: u64,
}

/// What came of looking for more items.
pub(super) enum Taken<T, Out> {
    Nothing,
    Fed,
    /// The next item has an outcome in the journal.
    Recalled(u64, Arrival<T, Out>),
}

impl<T, Out: 'static> Intake<T, Out> {
    /// Takes the place of `inlet`'s input, if the node needs an intake.
    pub(super) fn before(inlet: &mut Inlet<T>, mut measures: Measures<T>) -> Option<Box<Self>> {
        let (env, config) = (&inlet.env, &inlet.env.config);
        measures.cost.take_if(|_| config.gate.quota.is_none());
        let recall = Recall::<T, Out>::is_needed(env).then(Recall::new);
        let Measures { order, bytes, cost } = &measures;
        (recall.is_some() || order.is_some() || bytes.is_some() || cost.is_some()).then_some(())?;
        let fed = Inlet::fed(env);
        inlet.size_of.take_if(|_| bytes.is_some());
        Some(Box::new(Self {
            input: std::mem::replace(inlet, fed),
            recall,
            measures,
            lanes: Lanes::default(),
            ready: Chunk::default(),
            holdings: ByIndex::default(),
            bytes: 0,
        }))
    }

    pub(super) fn wants_outcomes(&self) -> bool {
        let Measures { order, bytes, cost } = &self.measures;
        order.is_some() || bytes.is_some() || cost.is_some()
    }

    /// The item has been delivered.
    #[inline]
    pub(super) fn release(&mut self, index: u64) {
        let next = self.holdings.remove(index).and_then(|it| self.vacate(it));
        self.admit(next);
    }

    /// Gives the next item of the same key.
    #[inline]
    fn vacate(&mut self, holding: Holding) -> Option<Entry<T>> {
        self.bytes -= holding.bytes;
        self.measures.order.as_ref()?;
        self.lanes.leave(holding.key)
    }

    #[inline]
    fn admit(&mut self, mut next: Option<Entry<T>>) {
        while let Some((item, meta, holding)) = next {
            if !self.input.env.skip_if_revoked(meta) {
                if self.wants_outcomes() {
                    self.holdings.push(Some(holding));
                }
                return self.ready.push(item, meta.as_ref());
            }
            next = self.vacate(holding);
        }
    }

    /// Takes back the last `items` that the node was fed, and admits them anew.
    pub(super) fn readmit(&mut self, items: &mut Chunk<T>) {
        items.append(&mut self.ready);
        let held = if self.wants_outcomes() {
            items.len()
        } else {
            0
        };
        let mut holdings: Vec<_> = (0..held).filter_map(|_| self.holdings.pop()).collect();
        let mut metas = items.metas.drain(..);
        for item in items.items.drain(..) {
            let holding = holdings.pop().unwrap_or_default();
            self.admit(Some((item, metas.next().flatten(), holding)));
        }
    }

    #[inline]
    fn take(&mut self, item: T, meta: Option<ItemMeta>) {
        let Measures { order, bytes, .. } = &self.measures;
        let holding = Holding {
            key: order.as_ref().map_or(0, |it| it(&item)),
            bytes: bytes.as_ref().map_or(0, |it| it(&item)),
        };
        self.bytes += holding.bytes;
        if bytes.is_some() {
            self.input.item_bytes = usize::try_from(holding.bytes).unwrap_or(usize::MAX);
        }
        let entry = (item, meta, holding);
        let free = match order {
            Some(_) => self.lanes.enter(holding.key, entry),
            None => Some(entry),
        };
        self.admit(free);
    }

    #[inline]
    fn is_full(&self) -> bool {
        let config = &self.input.env.config;
        self.holdings.len() + self.lanes.waiting() >= config.live.window()
            || self.bytes >= config.max_bytes
    }

    /// Feeds `inlet` once that is empty. An item is recalled only if the node `is_clear`: it has
    /// room for an outcome, and has gathered nothing. `costs` gets that of each item that is fed.
    pub(super) fn poll(
        &mut self,
        inlet: &mut Inlet<T>,
        is_clear: bool,
        capacity: Capacity,
        cx: &mut Context<'_>,
        mut costs: impl FnMut(u64, u64),
    ) -> Taken<T, Out> {
        if inlet.has_more() {
            return Taken::Nothing;
        }
        let mut is_at_outcome = false;
        while !self.is_full() {
            let next = match &mut self.recall {
                Some(recall) => {
                    if self.ready.is_empty() {
                        recall.poll(&mut self.input, capacity, cx);
                    }
                    let arrived = &mut recall.arrived;
                    is_at_outcome = arrived.front().is_some_and(|it| it.outcome.is_some());
                    if is_at_outcome && is_clear && self.ready.is_empty() {
                        self.holdings.push(None);
                        let arrival = arrived.pop_front().expect("it has a front");
                        return Taken::Recalled(inlet.skip(), arrival);
                    }
                    arrived
                        .pop_front_if(|_| !is_at_outcome)
                        .map(|it| (it.item, it.meta))
                }
                None if self.ready.is_empty() && self.input.available(capacity, cx) == 0 => None,
                None => self.input.unread.pop(),
            };
            let Some((item, meta)) = next else { break };
            self.take(item, meta);
        }
        if !self.ready.is_empty() {
            if let Some(recall) = &mut self.recall {
                recall.poll(&mut self.input, capacity, cx);
            }
            if let Some(cost) = &self.measures.cost {
                let items = (inlet.next_index()..).zip(&self.ready.items);
                items.for_each(|(index, item)| costs(index, cost(item)));
            }
            inlet.feed(&mut self.ready);
            inlet.is_stalled = false;
            return Taken::Fed;
        }
        let waits = self.lanes.waiting() > 0;
        inlet.is_stalled = is_at_outcome || waits || self.is_full();
        let is_drained = !waits && self.recall.as_ref().is_none_or(Recall::is_empty);
        if let Some(end) = self.input.end().filter(|_| is_drained) {
            inlet.finish(end);
        }
        Taken::Nothing
    }
}
