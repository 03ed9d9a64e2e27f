//! The two ends of `each_part`. The ledger says when all the parts of a whole are done with, whether
//! they arrived or were left out on the way.

use std::collections::VecDeque;
use std::task::{Context, Waker};

use super::Step;
use crate::flow::{Capacity, Chunk, End, Inlet};
use crate::settle::{ItemMeta, Watcher, claim_of};
use crate::sync::{Arc, Mutex, lock};

/// How many wholes may wait for the parts of the oldest.
const MOST_OPEN: usize = 10_000;

/// The wholes whose parts are out, oldest first.
pub(crate) struct Wholes<W>(Mutex<State<W>>);

struct State<W> {
    /// The number of the first.
    first: u64,
    open: VecDeque<Open<W>>,
    split: Option<Waker>,
    gather: Option<Waker>,
}

struct Open<W> {
    whole: W,
    meta: Option<ItemMeta>,
    /// Once its parts are done with, whether none of them failed.
    is_complete: Option<bool>,
}

impl<W> Default for Wholes<W> {
    fn default() -> Self {
        Self(Mutex::new(State {
            first: 0,
            open: VecDeque::new(),
            split: None,
            gather: None,
        }))
    }
}

impl<W: Send> Watcher for Wholes<W> {
    fn done(&self, number: u64, is_complete: bool) {
        let state = &mut *lock(&self.0);
        state.open[(number - state.first) as usize].is_complete = Some(is_complete);
        state
            .gather
            .take_if(|_| number == state.first)
            .into_iter()
            .for_each(Waker::wake);
    }
}

pub(crate) struct Split<W, P: IntoIterator> {
    inlet: Inlet<(W, P)>,
    wholes: Arc<Wholes<W>>,
    name: fn(u64, &P::Item) -> u64,
}

impl<W, P: IntoIterator> Split<W, P> {
    pub(crate) fn new(
        inlet: Inlet<(W, P)>,
        wholes: Arc<Wholes<W>>,
        name: fn(u64, &P::Item) -> u64,
    ) -> Self {
        Self {
            inlet,
            wholes,
            name,
        }
    }
}

impl<W: Send + 'static, P: IntoIterator<Item: 'static> + Send + 'static> Step for Split<W, P> {
    type Out = P::Item;

    fn advance(
        &mut self,
        chunk: &mut Chunk<P::Item>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let (inlet, limit) = (&mut self.inlet, chunk.len() + capacity.of::<P::Item>());
        // The reader may need many parts at once, which is no reason to queue as many wholes.
        while chunk.len() < limit && inlet.available(Capacity::new(capacity.wanted), cx) > 0 {
            let mut state = lock(&self.wholes.0);
            if state.open.len() >= MOST_OPEN {
                state.split = Some(cx.waker().clone());
                return None;
            }
            let (number, ((whole, parts), meta)) = (inlet.next_index(), inlet.unread.pop()?);
            let is_complete = None;
            state.open.push_back(Open {
                whole,
                meta,
                is_complete,
            });
            drop(state);
            let ledger = &inlet.env.run.ledger;
            let whole = ledger.watch(claim_of(meta), self.wholes.clone(), number);
            for (place, part) in (0..).zip(parts) {
                let meta = ItemMeta {
                    claim: Some(ledger.part(whole, place)),
                    ..meta.unwrap_or_default().part((self.name)(place, &part))
                };
                chunk.push(part, Some(&meta));
            }
            inlet.env.counters.delivered.add(1);
            ledger.release(&[whole]);
        }
        inlet.end()
    }
}

pub(crate) struct Gather<W, U> {
    inlet: Inlet<U>,
    wholes: Arc<Wholes<W>>,
    /// For each open whole, the results so far with the places of their parts.
    results: VecDeque<Vec<(u64, U)>>,
    first: u64,
}

impl<W, U> Gather<W, U> {
    pub(crate) fn new(inlet: Inlet<U>, wholes: Arc<Wholes<W>>) -> Self {
        Self {
            inlet,
            wholes,
            results: VecDeque::new(),
            first: 0,
        }
    }

    fn take_results(&mut self) {
        let ledger = &self.inlet.env.run.ledger;
        while let Some((result, meta)) = self.inlet.unread.pop() {
            let part = claim_of(meta).and_then(|it| ledger.whole_of(it));
            let (number, place) = part.expect("nothing in `each_part` loses a part's claim");
            let whole = (number - self.first) as usize;
            if self.results.len() <= whole {
                self.results.resize_with(whole + 1, Vec::new);
            }
            self.results[whole].push((place, result));
            ledger.settle(&[meta]);
        }
    }

    /// The oldest whole, if its parts are done with.
    fn next_whole(&mut self, cx: &Context<'_>) -> Option<Open<W>> {
        let state = &mut *lock(&self.wholes.0);
        let Some(open) = state.open.pop_front_if(|it| it.is_complete.is_some()) else {
            state.gather = Some(cx.waker().clone());
            return None;
        };
        (state.first, self.first) = (state.first + 1, state.first + 1);
        state.split.take().into_iter().for_each(Waker::wake);
        Some(open)
    }
}

impl<W: Send + 'static, U: Send + 'static> Step for Gather<W, U> {
    type Out = (W, Vec<U>);

    fn advance(
        &mut self,
        chunk: &mut Chunk<Self::Out>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Option<End> {
        let (before, limit) = (chunk.len(), chunk.len() + capacity.of::<Self::Out>());
        // Parts are taken in bounded steps, so that other tasks get their turns.
        let mut steps = 0..256;
        while chunk.len() < limit && steps.next().is_some() {
            let mut next = self.next_whole(cx);
            if next.is_none() {
                if self
                    .inlet
                    .available(Capacity::new(capacity.wanted.max(256)), cx)
                    > 0
                {
                    self.take_results();
                    continue;
                }
                // Reading may have run a step that left out the last part.
                next = self.next_whole(cx);
            }
            let Some(Open {
                whole,
                meta,
                is_complete,
            }) = next
            else {
                // A whole outlasts its results while the letter for a part is being written.
                return match lock(&self.wholes.0).open.is_empty() {
                    true => self.inlet.end(),
                    false if self.inlet.env.run.has_failed() => {
                        self.inlet.end().and(Some(End::Interrupted))
                    }
                    false => None,
                };
            };
            let (env, mut results) = (
                &self.inlet.env,
                self.results.pop_front().unwrap_or_default(),
            );
            if is_complete == Some(true) {
                env.counters.delivered.add(results.len() as u64);
                results.sort_by_key(|&(place, _)| place);
                chunk.push(
                    (whole, results.into_iter().map(|it| it.1).collect()),
                    meta.as_ref(),
                );
            } else {
                env.counters.skipped.add(results.len() as u64);
                env.run.ledger.spoil(claim_of(meta));
                env.run.ledger.settle(&[meta]);
            }
        }
        if chunk.len() == before {
            cx.waker().wake_by_ref();
        }
        None
    }
}
