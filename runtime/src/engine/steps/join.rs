//! The task of a join: it reads the whole right side into a table, then streams the left past it.

use std::future::poll_fn;
use std::hash::Hash;
use std::mem;
use std::num::NonZeroUsize;
use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;

use super::Ports;
use super::caller::Caller;
use crate::dead_letter::DeadLetter;
use crate::engine::chunk::Chunk;
use crate::engine::link::End;
use crate::engine::{Closer, Env, Inlet, Receiver, Sender, Task, Worker};
use crate::error::Halt;
use crate::failure::Failure;
use crate::settle::{Ticket, claim_of};

/// The arguments of one call: a left item, and which of the right items it is paired with.
pub(crate) struct Match<L, R> {
    pub(crate) left: Option<L>,
    pub(crate) rights: Vec<Option<R>>,
    pub(crate) right: Option<Place>,
}

/// Which of the right items. An `Option` of it is one word, which the hot loop copies more quickly.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Place(NonZeroUsize);

impl Place {
    fn new(index: usize) -> Self {
        Self(NonZeroUsize::MIN.saturating_add(index))
    }

    #[inline]
    pub(crate) fn get(self) -> usize {
        self.0.get() - 1
    }
}

/// One input of a join.
pub(crate) struct Side<T, F> {
    pub(crate) input: Receiver<T>,
    pub(crate) key: F,
    /// It is downstream of a fan-out.
    pub(crate) forked: bool,
}

pub(crate) fn join<L, R, Key, W, LeftKey, RightKey>(
    worker: W,
    (left, right): (Side<L, LeftKey>, Side<R, RightKey>),
    output: Sender<W::Out>,
    letters: Option<Sender<DeadLetter<L>>>,
    env: &Arc<Env>,
) -> impl Task + use<L, R, Key, W, LeftKey, RightKey>
where
    L: Send + 'static,
    R: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    W: Worker<In = Match<L, R>>,
    LeftKey: FnMut(&L) -> Key + Send + 'static,
    RightKey: FnMut(&R) -> Key + Send + 'static,
{
    let load = Match {
        left: None,
        rights: Vec::new(),
        right: None,
    };
    let ports = Ports::new(left.input, Some(output), env);
    Join {
        caller: Caller::new(worker, load, ports, letters, env),
        right: Inlet::new(right.input, env),
        keys: (left.key, right.key),
        table: HashMap::default(),
        rows: Chunk::default(),
        early: (left.forked && right.forked).then(Chunk::default),
        left: None,
        outputs: Vec::new(),
    }
}

struct Join<L, R, Key, W: Worker, LeftKey, RightKey> {
    caller: Caller<W, L, W::Out>,
    right: Inlet<R>,
    keys: (LeftKey, RightKey),
    /// The first and the last right item of each key.
    table: HashMap<Key, (Place, Place)>,
    /// What is known of each right item, with its ticket.
    rows: Chunk<Row>,
    /// Left items that came before the right side ended. They are taken in only if making them wait
    /// could hold up the right side, through a fan-out that feeds both.
    early: Option<Chunk<L>>,
    /// The ticket of the left item that is being paired, and its results so far.
    left: Option<Ticket>,
    outputs: Vec<(W::Out, Option<Place>)>,
}

#[derive(Default)]
struct Row {
    next_of_key: Option<Place>,
    matched: bool,
}

impl<L, R, Key, W, LeftKey, RightKey> Join<L, R, Key, W, LeftKey, RightKey>
where
    Key: Hash + Eq,
    W: Worker<In = Match<L, R>>,
    LeftKey: FnMut(&L) -> Key,
    RightKey: FnMut(&R) -> Key,
{
    /// Reads some of the right side. Gives its end once it has one.
    fn poll_right(&mut self, cx: &Context<'_>) -> Poll<Result<Option<End>, Halt>> {
        if self.caller.is_unwanted() {
            return Poll::Ready(Ok(Some(End::Interrupted)));
        }
        let Ports {
            inlet, pace, env, ..
        } = &mut self.caller.ports;
        let max_state = env.config.max_state;
        let rights = self.right.available(pace, cx).min(pace.left());
        let (mut lefts, mut held) = (0, self.rows.len() + rights);
        if let Some(early) = &mut self.early {
            lefts = inlet.available(pace, cx);
            inlet.move_to(early, lefts);
            held += early.len();
        }
        pace.spend(rights + lefts);
        if held > max_state {
            let advice = "put the smaller input on the right";
            return Poll::Ready(Err(self.caller.over_limit(
                max_state as u64,
                "items",
                advice,
            )));
        }
        for (item, ticket) in std::iter::from_fn(|| self.right.pop()).take(rights) {
            let row = Place::new(self.rows.len());
            let (_, last) = self.table.entry(self.keys.1(&item)).or_insert((row, row));
            if *last != row {
                self.rows.items[mem::replace(last, row).get()].next_of_key = Some(row);
            }
            self.caller.load().rights.push(Some(item));
            self.rows.push(Row::default(), ticket.as_ref());
        }
        match self.right.end() {
            None if rights + lefts == 0 => Poll::Pending,
            end => Poll::Ready(Ok(end)),
        }
    }

    /// How many left items can be joined now; `None` once there is nothing more to do.
    fn poll_left(&mut self, cx: &Context<'_>) -> Poll<Option<usize>> {
        let next = ready!(self.caller.poll_items(cx));
        if next == Break(End::Complete) {
            self.let_go_of_right();
            self.caller.end(End::Complete);
        }
        Poll::Ready(next.continue_value())
    }

    /// Pairs at most `available` left items, and says how many. The pairs of one are passed on all
    /// together, or not at all.
    async fn pair(&mut self, available: usize) -> Result<usize, Halt> {
        let mut items = 0;
        while items < available && !self.caller.ports.outlet.is_full() {
            let Some(item) = self.caller.pop() else { break };
            items += 1;
            let mut right = self.table.get(&self.keys.0(&item)).map(|&(first, _)| first);
            let Caller { lane, ports, .. } = &mut self.caller;
            if right.is_none() && !ports.env.config.left_join {
                ports.leave_out(lane.cx.ticket());
                continue;
            }
            let ticketed = !(lane.cx.tickets.is_empty() && self.rows.tickets.is_empty());
            if ticketed {
                self.left = lane.cx.ticket().copied();
            }
            self.caller.load().left = Some(item);
            loop {
                self.caller.load().right = right;
                self.caller.lane.cx.pair = self.outputs.len() as u64;
                if ticketed {
                    self.describe(self.ticket_of(right));
                }
                let result = if W::NEVER_WAITS {
                    self.caller.lane.attempt_now()
                } else {
                    self.caller.call().await
                };
                let output = match result {
                    Ok(output) => output,
                    Err(failure) => break self.reject(ticketed, failure)?,
                };
                self.caller.rejects.note_success();
                let paired = right;
                right = paired.and_then(|row| self.rows.items[row.get()].next_of_key);
                if right.is_some() {
                    self.outputs.push((output, paired));
                    continue;
                }
                if !self.outputs.is_empty() {
                    self.pass_on_earlier(ticketed);
                }
                self.pass_on(output, paired, ticketed);
                if ticketed {
                    self.caller.ports.released.extend(claim_of(self.left));
                }
                self.caller.ports.passed += 1;
                self.caller.load().left = None;
                break;
            }
        }
        Ok(items)
    }

    fn describe(&mut self, ticket: Option<Ticket>) {
        self.caller.lane.cx.tickets.clear();
        self.caller.lane.cx.tickets.push(ticket);
    }

    #[cold]
    fn reject(&mut self, ticketed: bool, failure: Failure) -> Result<(), Halt> {
        self.outputs.clear();
        self.describe(self.left.filter(|_| ticketed));
        let item = self.caller.load().left.take();
        self.caller.reject(item, failure)
    }

    /// A pair has an identity if both of its items have.
    fn ticket_of(&self, right: Option<Place>) -> Option<Ticket> {
        let (left, Some(row)) = (self.left?, right) else {
            return self.left;
        };
        Some(
            match self.rows.ticket(row.get()).and_then(|it| it.identity) {
                Some(right) => left.part(right),
                None => Ticket {
                    identity: None,
                    ..left
                },
            },
        )
    }

    fn pass_on_earlier(&mut self, ticketed: bool) {
        let mut outputs = mem::take(&mut self.outputs);
        for (output, right) in outputs.drain(..) {
            self.pass_on(output, right, ticketed);
        }
        self.outputs = outputs;
    }

    #[inline(always)]
    fn pass_on(&mut self, output: W::Out, right: Option<Place>, ticketed: bool) {
        if let Some(row) = right {
            self.rows.items[row.get()].matched = true;
        }
        if ticketed {
            let ticket = self.claim_both(right);
            self.caller.ports.outlet.push(output, ticket.as_ref());
        } else {
            self.caller.ports.outlet.push(output, None);
        }
    }

    /// The ticket of a pair, which keeps both of its items unsettled.
    fn claim_both(&self, right: Option<Place>) -> Option<Ticket> {
        let mut ticket = self.ticket_of(right);
        let right = right.and_then(|row| self.rows.ticket(row.get())?.claim);
        let claims: Vec<_> = claim_of(self.left).into_iter().chain(right).collect();
        if !claims.is_empty() {
            let ledger = &self.caller.ports.env.run.ledger;
            ledger.hold(&claims);
            ticket.get_or_insert_default().claim = ledger.group(claims);
        }
        ticket
    }

    /// No more left items can come, so the right ones have given all that they will.
    fn let_go_of_right(&mut self) {
        let (ports, rows) = (&mut self.caller.ports, mem::take(&mut self.rows));
        for (row, Row { matched, .. }) in rows.items.iter().enumerate() {
            if *matched {
                ports.released.extend(claim_of(rows.ticket(row).copied()));
                ports.passed += 1;
            } else {
                ports.leave_out(rows.ticket(row));
            }
        }
    }
}

impl<L, R, Key, W, LeftKey, RightKey> Task for Join<L, R, Key, W, LeftKey, RightKey>
where
    L: Send + 'static,
    R: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    W: Worker<In = Match<L, R>>,
    LeftKey: FnMut(&L) -> Key + Send + 'static,
    RightKey: FnMut(&R) -> Key + Send + 'static,
{
    async fn work(&mut self) -> Result<(), Halt> {
        if !self.caller.set_up().await? {
            return Ok(());
        }
        loop {
            let end = poll_fn(|cx| self.poll_right(cx)).await?;
            self.caller.ports.pace.breathe(self.right.has_more()).await;
            match end {
                Some(End::Complete) => break,
                // With part of the right side, a pair could be missed or a `None` be false.
                Some(End::Interrupted) => return Ok(()),
                None => {}
            }
        }
        if let Some(mut early) = self.early.take() {
            self.caller.ports.inlet.put_back(&mut early);
        }
        while let Some(available) = poll_fn(|cx| self.poll_left(cx)).await {
            let items = self.pair(available).await?;
            self.caller.ports.rest(items).await;
        }
        Ok(())
    }

    fn finish(self) -> Option<Closer> {
        self.caller.finish()
    }
}
