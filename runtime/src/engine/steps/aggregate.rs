//! The task of an aggregate: a fold for each key, passed on when its window closes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::hash::Hash;
use std::mem;
use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::Ports;
use super::caller::Caller;
use crate::dead_letter::DeadLetter;
use crate::engine::link::End;
use crate::engine::rejects::Failed;
use crate::engine::{Closer, Env, Receiver, Sender, Task, Worker};
use crate::error::Halt;
use crate::settle::{Claim, Ticket, claim_of};
use crate::time::{Alarm, after};

/// The arguments of one call.
pub(crate) struct Fold<T, Acc> {
    pub(crate) item: Option<T>,
    pub(crate) accumulator: Acc,
}

pub(crate) fn aggregate<T, Key, Acc, W, F>(
    worker: W,
    key: F,
    (input, output): (Receiver<T>, Sender<(Key, Acc)>),
    letters: Option<Sender<DeadLetter<T>>>,
    env: &Arc<Env>,
) -> impl Task + use<T, Key, Acc, W, F>
where
    T: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    Acc: Default + Send + 'static,
    W: Worker<In = Fold<T, Acc>, Out = ()>,
    F: FnMut(&T) -> Key + Send + 'static,
{
    let load = Fold {
        item: None,
        accumulator: Acc::default(),
    };
    Aggregate {
        caller: Caller::new(
            worker,
            load,
            Ports::new(input, Some(output), env),
            letters,
            env,
        ),
        key,
        groups: HashMap::new(),
        claims: 0,
        closes_at: None,
        alarm: Alarm::default(),
    }
}

struct Aggregate<T, Key, Acc, W: Worker, F> {
    caller: Caller<W, T, (Key, Acc)>,
    key: F,
    groups: HashMap<Key, Group<Acc>>,
    /// How many claims the groups hold in all.
    claims: usize,
    /// The end of the time window, while any group is open.
    closes_at: Option<Instant>,
    alarm: Alarm,
}

struct Group<Acc> {
    accumulator: Acc,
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
    fn poll_items(&mut self, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        self.close_window_if_due(cx);
        let next = ready!(self.caller.poll_items(cx));
        if next == Break(End::Complete) {
            self.close_all();
            self.caller.end(End::Complete);
        }
        Poll::Ready(next.continue_value())
    }

    fn close_window_if_due(&mut self, cx: &mut Context<'_>) {
        // Once reading has stopped, a window lacks the items that would have come.
        while let Some(end) = self
            .closes_at
            .filter(|_| !self.caller.ports.env.run.is_stopping())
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
        let mut groups: Vec<_> = self.groups.drain().collect();
        groups.sort_unstable_by_key(|(_, group)| group.first_index);
        for (key, group) in groups {
            self.close(key, group);
        }
        self.closes_at = None;
    }

    fn close(&mut self, key: Key, group: Group<Acc>) {
        let ports = &mut self.caller.ports;
        self.claims -= group.claims.len();
        let ticket = ports
            .env
            .run
            .ledger
            .group(group.claims)
            .map(|claim| Ticket {
                claim: Some(claim),
                ..Ticket::default()
            });
        ports.outlet.push((key, group.accumulator), ticket);
        ports.passed += group.items;
    }

    #[inline]
    async fn fold(&mut self, index: u64, item: T, ticket: Option<Ticket>) -> Result<(), Halt> {
        let config = &self.caller.ports.env.config;
        let (count, max_state) = (config.count, config.max_state);
        let held = self.groups.len() + self.claims + usize::from(claim_of(ticket).is_some());
        let entry = self.groups.entry((self.key)(&item));
        if held + usize::from(matches!(entry, Entry::Vacant(_))) > max_state {
            let held = "open keys and tracked items";
            return Err(self.caller.over_limit(
                index,
                held,
                "close its windows with `count` or `period`",
            ));
        }
        let mut entry = match entry {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Group {
                accumulator: Acc::default(),
                first_index: index,
                items: 0,
                claims: Vec::new(),
            }),
        };

        let (group, load) = (entry.get_mut(), self.caller.load());
        load.item = Some(item);
        mem::swap(&mut load.accumulator, &mut group.accumulator);
        let result = self.caller.call(index, ticket).await;
        let load = self.caller.load();
        mem::swap(&mut load.accumulator, &mut group.accumulator);
        let item = load.item.take();

        if let Err(failure) = result {
            if group.items == 0 {
                entry.remove();
            }
            let attempts = 1;
            return self.caller.reject(Failed {
                index,
                item,
                ticket,
                failure,
                attempts,
            });
        }
        group.items += 1;
        if let Some(claim) = claim_of(ticket) {
            group.claims.push(claim);
            self.claims += 1;
        }
        if count == Some(group.items) {
            let (key, group) = entry.remove_entry();
            self.close(key, group);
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
    async fn work(&mut self) -> Result<(), Halt> {
        if !self.caller.set_up().await? {
            return Ok(());
        }
        while let Some(items) = poll_fn(|cx| self.poll_items(cx)).await {
            let env = &self.caller.ports.env;
            if let (None, Some(period)) = (self.closes_at, env.config.period) {
                self.closes_at = Some(window_end(env.run.started, period));
            }
            let first = self.caller.ports.inlet.next_index();
            for index in first..first + items as u64 {
                if let Some((item, ticket)) = self.caller.ports.inlet.pop() {
                    self.fold(index, item, ticket).await?;
                }
            }
            self.caller.ports.rest(items).await;
        }
        Ok(())
    }

    fn interrupt(&mut self, halt: Halt) -> Halt {
        self.caller.ports.inlet.blame(halt)
    }

    fn finish(self) -> Option<Closer> {
        self.caller.finish()
    }
}
