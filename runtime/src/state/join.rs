//! The task of a join: it reads the whole right side into a table, then streams the left past it.

use std::future::poll_fn;
use std::hash::Hash;
use std::mem;
use std::num::NonZeroUsize;
use std::ops::ControlFlow::Break;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;

use super::caller::Caller;
use crate::call::{Delivery, Stopped, Worker, refusing_writes, set_up};
use crate::flow::{Chunk, End, Inlet, Input};
use crate::run::{Closer, NodeError, Task};
use crate::settle::{ItemMeta, claim_of, claims_of};

/// The arguments of one call: a left item, and which of the right items it is paired with.
pub(crate) struct Match<L, R> {
    pub(crate) left: Option<L>,
    pub(crate) rights: Vec<Option<R>>,
    pub(crate) right: Option<RowId>,
}

/// Which of the right items. An `Option` of it is one word, which the hot loop copies more quickly.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RowId(NonZeroUsize);

impl RowId {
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
    pub(crate) input: Input<T>,
    pub(crate) key: F,
    /// It is downstream of a fan-out.
    pub(crate) forked: bool,
}

pub(crate) fn join<L, R, Key, W, LeftKey, RightKey>(
    worker: W,
    (left, right): (Side<L, LeftKey>, Side<R, RightKey>),
    delivery: Delivery<L, W::Out>,
) -> impl Task + use<L, R, Key, W, LeftKey, RightKey>
where
    L: Send + 'static,
    R: Send + 'static,
    Key: Hash + Eq + Send + 'static,
    W: Worker<In = Match<L, R>>,
    LeftKey: FnMut(&L) -> Key + Send + 'static,
    RightKey: FnMut(&R) -> Key + Send + 'static,
{
    let arguments = Match {
        left: None,
        rights: Vec::new(),
        right: None,
    };
    let env = delivery.outlet.env.clone();
    Join {
        caller: Caller::new(worker, arguments, Inlet::new(left.input, &env), delivery),
        right: Inlet::new(right.input, &env),
        keys: (left.key, right.key),
        table: HashMap::default(),
        rows: Chunk::default(),
        reads_ahead: left.forked && right.forked,
        left: None,
        outputs: Vec::new(),
    }
}

struct Join<L, R, Key, W: Worker, LeftKey, RightKey> {
    caller: Caller<W, L, W::Out>,
    right: Inlet<R>,
    keys: (LeftKey, RightKey),
    /// The first and the last right item of each key.
    table: HashMap<Key, (RowId, RowId)>,
    /// What is known of each right item, with its metadata.
    rows: Chunk<Row>,
    /// Left items are taken in before the right side has ended only if making them wait could hold
    /// up that side, through a fan-out that feeds both.
    reads_ahead: bool,
    /// The metadata of the left item that is being paired, and its results so far.
    left: Option<ItemMeta>,
    outputs: Vec<(W::Out, Option<RowId>)>,
}

#[derive(Default)]
struct Row {
    next_of_key: Option<RowId>,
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
    fn poll_right(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<End>, NodeError>> {
        if self.caller.is_unwanted() {
            return Poll::Ready(Ok(Some(End::Interrupted)));
        }
        let Caller { inlet, burst, .. } = &mut self.caller;
        let (max_state, read) = (inlet.env.config.max_state, inlet.env.counters.read.get());
        let rights = self.right.available(burst.capacity(), cx).min(burst.left());
        let lefts = if self.reads_ahead {
            inlet.read_ahead(burst.capacity(), cx)
        } else {
            0
        };
        let idle = rights == 0 && read == inlet.env.counters.read.get();
        burst.spend(rights);
        let advice = "put the smaller input on the right";
        if self.rows.len() + rights + lefts > max_state {
            return Poll::Ready(Err(self.caller.over_limit(
                max_state as u64,
                "items",
                advice,
            )));
        }
        for (item, meta) in std::iter::from_fn(|| self.right.unread.pop()).take(rights) {
            let row = RowId::new(self.rows.len());
            let (_, last) = self.table.entry(self.keys.1(&item)).or_insert((row, row));
            if *last != row {
                self.rows.items[mem::replace(last, row).get()].next_of_key = Some(row);
            }
            self.caller.arguments().rights.push(Some(item));
            self.rows.push(Row::default(), meta.as_ref());
        }
        match self.right.end() {
            None if idle => (self
                .caller
                .poll_deadlock(claims_of(&self.rows.metas), advice, cx))
            .map(Err),
            end => Poll::Ready(Ok(end)),
        }
    }

    /// How many left items can be joined now; `None` once there is nothing more to do.
    fn poll_left(&mut self, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        let next = ready!(self.caller.poll_items(cx));
        if next == Break(End::Complete) {
            self.let_go_of_right();
            self.caller.end(End::Complete);
        }
        Poll::Ready(next.continue_value())
    }

    /// Pairs at most `available` left items, and says how many. The pairs of one are passed on all
    /// together, or not at all.
    async fn pair(&mut self, available: usize) -> Result<usize, NodeError> {
        let mut items = 0;
        while items < available && !self.caller.out.delivery.outlet.is_full() {
            let Some(item) = self.caller.pop() else { break };
            items += 1;
            let mut right = self.table.get(&self.keys.0(&item)).map(|&(first, _)| first);
            let Caller { frame, out, .. } = &mut self.caller;
            if right.is_none() && !frame.cx.env.config.left_join {
                out.leave_out(frame.cx.meta());
                continue;
            }
            let has_metas = !(frame.cx.metas.is_empty() && self.rows.metas.is_empty());
            if has_metas {
                self.left = frame.cx.meta().copied();
            }
            self.caller.arguments().left = Some(item);
            loop {
                self.caller.arguments().right = right;
                self.caller.frame.cx.pair = self.outputs.len() as u64;
                if has_metas {
                    self.describe(self.meta_of(right));
                }
                let result = if has_metas && self.caller.env().is_traced() {
                    self.caller.call_in_span().await
                } else if W::NEVER_WAITS {
                    self.caller.frame.attempt_now()
                } else {
                    self.caller.call().await
                };
                let output = match result {
                    Ok(output) => output,
                    Err(stopped) => match self.reject(has_metas, stopped)? {
                        true => break,
                        false => return Ok(items),
                    },
                };
                self.caller.successes += 1;
                let paired = right;
                right = paired.and_then(|row| self.rows.items[row.get()].next_of_key);
                if right.is_some() {
                    self.outputs.push((output, paired));
                    continue;
                }
                if !self.outputs.is_empty() {
                    self.pass_on_earlier(has_metas);
                }
                self.pass_on(output, paired, has_metas);
                if has_metas {
                    self.caller.out.released.extend(claim_of(self.left));
                }
                self.caller.out.passed += 1;
                self.caller.arguments().left = None;
                break;
            }
        }
        Ok(items)
    }

    fn describe(&mut self, meta: Option<ItemMeta>) {
        self.caller.frame.cx.metas.clear();
        self.caller.frame.cx.metas.push(meta);
    }

    #[cold]
    fn reject(&mut self, has_metas: bool, stopped: Stopped) -> Result<bool, NodeError> {
        self.outputs.clear();
        self.describe(self.left.filter(|_| has_metas));
        let item = self.caller.arguments().left.take();
        self.caller.reject(item, stopped)
    }

    /// A pair has an identity if both of its items have.
    fn meta_of(&self, right: Option<RowId>) -> Option<ItemMeta> {
        let (left, Some(row)) = (self.left?, right) else {
            return self.left;
        };
        Some(match self.rows.meta(row.get()).and_then(|it| it.identity) {
            Some(right) => left.part(right),
            None => ItemMeta {
                identity: None,
                ..left
            },
        })
    }

    fn pass_on_earlier(&mut self, has_metas: bool) {
        let mut outputs = mem::take(&mut self.outputs);
        for (output, right) in outputs.drain(..) {
            self.pass_on(output, right, has_metas);
        }
        self.outputs = outputs;
    }

    #[inline(always)]
    fn pass_on(&mut self, output: W::Out, right: Option<RowId>, has_metas: bool) {
        if let Some(row) = right {
            self.rows.items[row.get()].matched = true;
        }
        if has_metas {
            let meta = self.claim_both(right);
            self.caller.out.push(output, meta.as_ref());
        } else {
            self.caller.out.push(output, None);
        }
    }

    /// The metadata of a pair, which keeps both of its items unsettled.
    fn claim_both(&self, right: Option<RowId>) -> Option<ItemMeta> {
        let mut meta = self.meta_of(right);
        let right = right.and_then(|row| self.rows.meta(row.get())?.claim);
        let claims: Vec<_> = claim_of(self.left).into_iter().chain(right).collect();
        if !claims.is_empty() {
            let ledger = &self.caller.env().run.ledger;
            ledger.hold(&claims);
            meta.get_or_insert_default().claim = ledger.group(claims);
        }
        meta
    }

    /// No more left items can come, so the right ones have given all that they will.
    fn let_go_of_right(&mut self) {
        let (out, rows) = (&mut self.caller.out, mem::take(&mut self.rows));
        for (row, Row { matched, .. }) in rows.items.iter().enumerate() {
            if *matched {
                out.released.extend(claim_of(rows.meta(row).copied()));
                out.passed += 1;
            } else {
                out.leave_out(rows.meta(row));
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
    async fn work(&mut self) -> Result<(), NodeError> {
        let env = self.caller.inlet.env.clone();
        if !set_up(&mut self.caller.frame.worker, &env).await? {
            return Ok(());
        }
        loop {
            let end = poll_fn(|cx| self.poll_right(cx)).await?;
            self.caller.burst.maybe_yield(self.right.has_more()).await;
            match end {
                Some(End::Complete) => break,
                // With part of the right side, a pair could be missed or a `None` be false.
                Some(End::Interrupted) => return Ok(()),
                None => {}
            }
        }
        while let Some(available) = poll_fn(|cx| self.poll_left(cx)).await {
            let items = refusing_writes(&env, self.pair(available)).await?;
            self.caller.rest(items).await;
        }
        Ok(())
    }

    fn interrupt(&mut self, error: NodeError) -> NodeError {
        match self.right.end() {
            Some(_) if self.caller.inlet.next_index() > 0 => self.caller.inlet.blame(error),
            _ => self.right.blame(error),
        }
    }

    fn finish(self) -> Option<Closer> {
        self.caller.finish()
    }
}
