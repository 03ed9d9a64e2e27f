//! The task of a join: it reads the whole right side into a table, then streams the left past it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::ops::ControlFlow::Break;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Ports;
use super::caller::Caller;
use crate::dead_letter::DeadLetter;
use crate::engine::chunk::Chunk;
use crate::engine::link::End;
use crate::engine::rejects::Failed;
use crate::engine::{Closer, Env, Inlet, Receiver, Sender, Task, Worker};
use crate::error::Halt;
use crate::settle::{Ticket, claim_of};

/// The arguments of one call: a left item, and which of the right items it is paired with.
pub(crate) struct Match<L, R> {
    pub(crate) left: Option<L>,
    pub(crate) rights: Vec<Option<R>>,
    pub(crate) right: Option<usize>,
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
        table: HashMap::new(),
        rows: Vec::new(),
        early: (left.forked && right.forked).then(Chunk::default),
        outputs: Vec::new(),
    }
}

struct Join<L, R, Key, W: Worker, LeftKey, RightKey> {
    caller: Caller<W, L, W::Out>,
    right: Inlet<R>,
    keys: (LeftKey, RightKey),
    /// The first and the last right item of each key.
    table: HashMap<Key, (usize, usize)>,
    rows: Vec<Row>,
    /// Left items that came before the right side ended. They are taken in only if making them wait
    /// could hold up the right side, through a fan-out that feeds both.
    early: Option<Chunk<L>>,
    outputs: Vec<(W::Out, Option<usize>)>,
}

/// What is known of a right item.
struct Row {
    ticket: Option<Ticket>,
    next_of_key: Option<usize>,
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
            let row = self.rows.len();
            let (_, last) = self.table.entry(self.keys.1(&item)).or_insert((row, row));
            if *last != row {
                self.rows[std::mem::replace(last, row)].next_of_key = Some(row);
            }
            self.caller.load().rights.push(Some(item));
            self.rows.push(Row {
                ticket,
                next_of_key: None,
                matched: false,
            });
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

    /// A left item's pairs are passed on all together, or not at all.
    #[inline]
    async fn pair(&mut self, index: u64, item: L, ticket: Option<Ticket>) -> Result<(), Halt> {
        let mut right = self.table.get(&self.keys.0(&item)).map(|&(first, _)| first);
        if right.is_none() && !self.caller.ports.env.config.left_join {
            self.caller.ports.leave_out(ticket);
            return Ok(());
        }
        self.caller.load().left = Some(item);
        loop {
            self.caller.load().right = right;
            match self
                .caller
                .call(index, self.call_ticket(index, ticket, right))
                .await
            {
                Ok(output) => self.outputs.push((output, right)),
                Err(failure) => {
                    self.outputs.clear();
                    let (item, attempts) = (self.caller.load().left.take(), 1);
                    return self.caller.reject(Failed {
                        index,
                        item,
                        ticket,
                        failure,
                        attempts,
                    });
                }
            }
            right = right.and_then(|row| self.rows[row].next_of_key);
            if right.is_none() {
                break;
            }
        }
        self.caller.load().left = None;
        self.pass_on(ticket);
        Ok(())
    }

    /// Even a pair with no identity needs a key of its own.
    #[inline]
    fn call_ticket(
        &self,
        index: u64,
        left: Option<Ticket>,
        right: Option<usize>,
    ) -> Option<Ticket> {
        let ticket = self.ticket_of(left, right);
        let further = right.filter(|_| !self.outputs.is_empty());
        let Some(row) = further.filter(|_| ticket.is_none_or(|it| it.identity.is_none())) else {
            return ticket;
        };
        Some(Ticket {
            identity: Some(self.caller.ports.env.run.id.and(index).and(row as u64)),
            ..ticket.unwrap_or_default()
        })
    }

    /// A pair has an identity if both of its items have.
    #[inline]
    fn ticket_of(&self, left: Option<Ticket>, right: Option<usize>) -> Option<Ticket> {
        let Some(row) = right else { return left };
        let (left, right) = (left?, self.rows[row].ticket.and_then(|it| it.identity));
        Some(right.map_or(
            Ticket {
                identity: None,
                ..left
            },
            |right| left.part(right),
        ))
    }

    #[inline]
    fn pass_on(&mut self, left: Option<Ticket>) {
        let mut outputs = std::mem::take(&mut self.outputs);
        for (output, right) in outputs.drain(..) {
            let mut ticket = self.ticket_of(left, right);
            let right = right.and_then(|row| {
                self.rows[row].matched = true;
                claim_of(self.rows[row].ticket)
            });
            let claims: Vec<_> = claim_of(left).into_iter().chain(right).collect();
            if !claims.is_empty() {
                let ledger = &self.caller.ports.env.run.ledger;
                ledger.hold(&claims);
                ticket.get_or_insert_default().claim = ledger.group(claims);
            }
            self.caller.ports.outlet.push(output, ticket);
        }
        self.outputs = outputs;
        self.caller.ports.released.extend(claim_of(left));
        self.caller.ports.passed += 1;
    }

    /// No more left items can come, so the right ones have given all that they will.
    fn let_go_of_right(&mut self) {
        let ports = &mut self.caller.ports;
        for row in self.rows.drain(..) {
            if row.matched {
                ports.released.extend(claim_of(row.ticket));
                ports.passed += 1;
            } else {
                ports.leave_out(row.ticket);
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
            self.caller.ports.pace.breathe().await;
            match end {
                Some(End::Complete) => break,
                // With part of the right side, a pair could be missed or a `None` be false.
                Some(End::Interrupted) => return Ok(()),
                None => {}
            }
        }
        if let Some(early) = self.early.take() {
            self.caller.ports.inlet.put_back(early);
        }
        while let Some(available) = poll_fn(|cx| self.poll_left(cx)).await {
            let mut items = 0;
            while items < available && !self.caller.ports.outlet.is_full() {
                let index = self.caller.ports.inlet.next_index();
                if let Some((item, ticket)) = self.caller.ports.inlet.pop() {
                    self.pair(index, item, ticket).await?;
                }
                items += 1;
            }
            self.caller.ports.rest(items).await;
        }
        Ok(())
    }

    fn finish(self) -> Option<Closer> {
        self.caller.finish()
    }
}
