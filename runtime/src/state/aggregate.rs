//! The task of an aggregate: a fold for each key, passed on when its window closes.

use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::hash::Hash;
use std::mem;
use std::ops::ControlFlow::Break;
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::caller::Caller;
use crate::call::{Delivery, Worker, refusing_writes, set_up};
use crate::flow::{End, Inlet};
use crate::run::{Closer, NodeError, Task};
use crate::settle::{Claim, ItemMeta};
use crate::time::{Alarm, after};

/// The arguments of one call: an item, and which of the accumulators it goes into.
pub(crate) struct Fold<T, Acc> {
    pub(crate) item: Option<T>,
    pub(crate) accumulators: Vec<Acc>,
    pub(crate) group: usize,
}

pub(crate) fn aggregate<T, Key, Acc, W, F>(
    worker: W,
    key: F,
    inlet: Inlet<T>,
    delivery: Delivery<T, (Key, Acc)>,
) -> impl Task + use<T, Key, Acc, W, F>
where
    T: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    Acc: Default + Send + 'static,
    W: Worker<In = Fold<T, Acc>, Out = ()>,
    F: FnMut(&T) -> Key + Send + 'static,
{
    let arguments = Fold {
        item: None,
        accumulators: Vec::new(),
        group: 0,
    };
    Aggregate {
        caller: Caller::new(worker, arguments, inlet, delivery),
        key,
        open: HashMap::default(),
        groups: Vec::new(),
        free: Vec::new(),
        claims: 0,
        closes_at: None,
        alarm: Alarm::default(),
    }
}

struct Aggregate<T, Key, Acc, W: Worker, F> {
    caller: Caller<W, T, (Key, Acc)>,
    key: F,
    /// Each key's place in `groups` and among the accumulators, and the places that no key has.
    open: HashMap<Key, usize>,
    groups: Vec<Group>,
    free: Vec<usize>,
    /// How many claims the groups hold in all.
    claims: usize,
    /// The end of the time window, while any group is open.
    closes_at: Option<Instant>,
    alarm: Alarm,
}

#[derive(Default)]
struct Group {
    first_index: u64,
    items: usize,
    claims: Vec<Claim>,
}

impl<T, Key, Acc, W, F> Aggregate<T, Key, Acc, W, F>
where
    Key: Hash + Eq,
    Acc: Default,
    W: Worker<In = Fold<T, Acc>, Out = ()>,
    F: FnMut(&T) -> Key,
{
    /// How many items can be folded now; `None` once there is nothing more to do.
    fn poll_items(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<usize>, NodeError>> {
        self.close_window_if_due(cx);
        let Poll::Ready(next) = self.caller.poll_items(cx) else {
            if self.closes_at.is_some() || self.claims == 0 {
                return Poll::Pending;
            }
            let held = self.groups.iter().flat_map(|it| &it.claims).copied();
            return self
                .caller
                .poll_deadlock(held, "give it a `period`", cx)
                .map(Err);
        };
        if next == Break(End::Complete) {
            self.close_all();
            self.caller.end(End::Complete);
        }
        Poll::Ready(Ok(next.continue_value()))
    }

    fn close_window_if_due(&mut self, cx: &mut Context<'_>) {
        // Once reading has stopped, a window lacks the items that would have come.
        while let Some(end) = self
            .closes_at
            .filter(|_| !self.caller.env().run.is_stopping())
        {
            if end <= Instant::now() {
                self.close_all();
            } else if !self.alarm.rang(end, cx) {
                return;
            }
        }
    }

    /// Passes on every group, in the order of their first items.
    fn close_all(&mut self) {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|&(_, place)| self.groups[place].first_index);
        for (key, place) in open {
            self.close(key, place);
        }
        self.closes_at = None;
    }

    fn vacate(&mut self, place: usize) -> (Group, Acc) {
        self.free.push(place);
        let accumulator = &mut self.caller.arguments().accumulators[place];
        (mem::take(&mut self.groups[place]), mem::take(accumulator))
    }

    fn close(&mut self, key: Key, place: usize) {
        let (group, accumulator) = self.vacate(place);
        self.claims -= group.claims.len();
        let claim = self.caller.env().run.ledger.group(group.claims);
        let meta = claim.map(|_| ItemMeta {
            claim,
            ..ItemMeta::default()
        });
        self.caller.out.push((key, accumulator), meta.as_ref());
        self.caller.out.passed += group.items;
    }

    /// Folds the next `items` items, which are known to be available.
    async fn fold(&mut self, items: usize) -> Result<(), NodeError> {
        let config = &self.caller.env().config;
        let (count, max_state) = (config.count.unwrap_or(usize::MAX), config.max_state);
        for _ in 0..items {
            let Some(item) = self.caller.pop() else { break };
            let cx = &self.caller.frame.cx;
            let (index, claim) = (cx.index, cx.meta().and_then(|it| it.claim));
            let tracked = claim.is_some_and(|it| !cx.env.run.ledger.is_only_spans(it));
            let held = self.open.len() + self.claims + usize::from(tracked);
            let entry = match self.open.entry((self.key)(&item)) {
                Entry::Occupied(entry) if held <= max_state => entry,
                Entry::Vacant(entry) if held < max_state => {
                    let place = self.free.pop().unwrap_or_else(|| {
                        self.caller.arguments().accumulators.push(Acc::default());
                        self.groups.push(Group::default());
                        self.groups.len() - 1
                    });
                    self.groups[place].first_index = index;
                    entry.insert_entry(place)
                }
                _ => {
                    let advice = "close its windows with `count` or `period`";
                    return Err(self.caller.over_limit(
                        index,
                        "open keys and tracked items",
                        advice,
                    ));
                }
            };

            let fold = self.caller.arguments();
            (fold.item, fold.group) = (Some(item), *entry.get());
            let result = if claim.is_some() && self.caller.env().is_traced() {
                self.caller.call_in_span().await
            } else if W::NEVER_WAITS {
                self.caller.frame.attempt_now()
            } else {
                self.caller.call().await
            };
            let fold = self.caller.arguments();
            let (item, group) = (fold.item.take(), &mut self.groups[fold.group]);

            if let Err(stopped) = result {
                if group.items == 0 {
                    let place = entry.remove();
                    self.vacate(place);
                }
                match self.caller.reject(item, stopped)? {
                    true => continue,
                    false => break,
                }
            }
            self.caller.successes += 1;
            group.items += 1;
            match claim {
                Some(claim) if tracked => {
                    group.claims.push(claim);
                    self.claims += 1;
                }
                Some(spans) => self.caller.out.released.push(spans),
                None => {}
            }
            if group.items == count {
                let (key, place) = entry.remove_entry();
                self.close(key, place);
            }
        }
        Ok(())
    }
}

/// Time windows follow one another from the start of the run.
fn window_end(started: Instant, period: Duration) -> Instant {
    let now = Instant::now();
    let into = (now - started).as_nanos() % period.as_nanos();
    after(now, period - Duration::from_nanos_u128(into))
}

impl<T, Key, Acc, W, F> Task for Aggregate<T, Key, Acc, W, F>
where
    T: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    Acc: Default + Send + 'static,
    W: Worker<In = Fold<T, Acc>, Out = ()>,
    F: FnMut(&T) -> Key + Send + 'static,
{
    async fn work(&mut self) -> Result<(), NodeError> {
        let env = self.caller.inlet.env.clone();
        if !set_up(&mut self.caller.frame.worker, &env).await? {
            return Ok(());
        }
        while let Some(items) = poll_fn(|cx| self.poll_items(cx)).await? {
            if let (None, Some(period)) = (self.closes_at, env.config.period) {
                self.closes_at = Some(window_end(env.run.started, period));
            }
            refusing_writes(&env, self.fold(items)).await?;
            self.caller.rest(items).await;
        }
        Ok(())
    }

    fn interrupt(&mut self, error: NodeError) -> NodeError {
        self.caller.inlet.blame(error)
    }

    fn finish(self) -> Option<Closer> {
        self.caller.finish()
    }
}
