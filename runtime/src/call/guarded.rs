//! A call whose item could come again: its intent is in the journal before it writes, and its
//! outcome before its slot is free. So a crash leaves in doubt only the calls that were in flight.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::codec::Codec;
use super::intent::{Intent, Recorded};
use super::shape::Shape;
use super::slots::{InterruptFlag, Returned, SlotFrame, run_call};
use super::{Interrupt, Unfinished, Worker};
use crate::failure::{Failure, Fault, Verdict};
use crate::resilience::{Note, RecordIntent, Scope, Write};
use crate::run::{BoxFuture, Cancel, NodeEnv, NodeError, RunErrorKind};
use crate::store::{Change, Entry};

/// What a slot keeps from one such call to the next.
pub(super) type Guard = (Arc<Intent>, Arc<Scope>);

pub(super) fn guard<Output: 'static>(env: &Arc<NodeEnv>) -> Guard {
    Intent::new(env, Codec::<Output>::of(&env.config).is_some())
}

pub(super) fn run_guarded<W: Worker, S: Shape<W>>(
    mut owned: Box<SlotFrame<W>>,
) -> BoxFuture<Returned<W>> {
    Box::pin(async move {
        let (env, items) = (owned.frame.cx.env.clone(), owned.frame.cx.items);
        let (intent, scope) = (owned.guard.take()).unwrap_or_else(|| guard::<S::Output>(&env));
        let interrupt = owned.interrupt.clone();
        intent.load(&owned.frame.cx);

        let (mut owned, result) = match prepare(&env, &intent, &scope, &interrupt).await {
            Err(unfinished) => (Some(owned), Err(unfinished)),
            Ok(waited) => {
                owned.is_guarded = true;
                let call = scope.clone().around_call(run_call::<W, S>(owned));
                counted(&env, excused(waited, call)).await
            }
        };
        let result = match intent.is_asked() || env.config.remember {
            true => Box::pin(conclude::<W, S>(&env, &intent, result, items, &interrupt)).await,
            false => result,
        };
        if let Some(owned) = &mut owned {
            owned.is_guarded = false;
            owned.guard = (!intent.is_asked()).then_some((intent, scope));
        }
        (owned, result)
    })
}

/// Does what must come before the call, and says how long that took.
async fn prepare(
    env: &NodeEnv,
    intent: &Intent,
    scope: &Scope,
    interrupt: &InterruptFlag,
) -> Result<Duration, Unfinished> {
    let refused = |problem| Unfinished::Failed(Failure::stated(problem));
    let Some(declared) = scope.intent.clone().filter(|_| env.config.writes_once()) else {
        if env.config.remember {
            intent.keys().map_err(refused)?;
        }
        return Ok(Duration::ZERO);
    };
    let began = Instant::now();
    let recorded = unless_cut_off(interrupt, declared.record(false)).await;
    recorded.transpose().map_err(refused)?;
    match interrupt.get() {
        None => Ok(began.elapsed()),
        Some(Interrupt::Cancel(_)) => Err(Unfinished::Cancelled { in_doubt: false }),
        Some(Interrupt::Timeout) => {
            let fault = Fault::TimedOut(began.elapsed());
            Err(Unfinished::Failed(Failure::with(fault, Verdict::Refused)))
        }
    }
}

/// In a run within another node's call, a write is that call's too, as an edge's would be.
async fn counted<W: Worker>(env: &NodeEnv, call: impl Future<Output = Returned<W>>) -> Returned<W> {
    let mut write = Write::default();
    if env.scope.intent.is_some() && env.config.writes_once() {
        write.begin();
    }
    let returned = call.await;
    match &returned.1 {
        Ok(_) => write.confirm(),
        Err(Unfinished::Failed(failure)) if !failure.may_have_landed() => write.release(),
        Err(_) => {}
    }
    returned
}

/// The time that the journal took is not attempt time.
async fn excused<T>(waited: Duration, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    poll_fn(|cx| {
        let polled = call.as_mut().poll(cx);
        if !waited.is_zero() {
            Note::excuse(polled.is_pending().then_some(waited), cx.waker());
        }
        polled
    })
    .await
}

async fn unless_cut_off<T>(interrupt: &InterruptFlag, wait: impl Future<Output = T>) -> Option<T> {
    // An answer that has come must be seen, even by a task that has used up its turn.
    let mut wait = pin!(unconstrained(wait));
    poll_fn(|cx| match wait.as_mut().poll(cx) {
        Poll::Pending if interrupt.get() == Some(Interrupt::Cancel(Cancel::All)) => {
            Poll::Ready(None)
        }
        polled => polled.map(Some),
    })
    .await
}

/// Stores how the call has ended. What the journal had already takes the place of that.
pub(super) async fn conclude<W: Worker, S: Shape<W>>(
    env: &NodeEnv,
    intent: &Intent,
    result: Result<W::Out, Unfinished>,
    items: usize,
    interrupt: &InterruptFlag,
) -> Result<W::Out, Unfinished> {
    let (is_declared, mut recorded) = (intent.is_declared(), Recorded::Needless);
    if intent.is_asked() {
        let Some(taken) = unless_cut_off(interrupt, intent.take()).await else {
            return Err(Unfinished::Cancelled { in_doubt: false });
        };
        recorded = taken;
    }
    let (keys, wrote) = match recorded {
        Recorded::Refused(problem) => return Err(Unfinished::Failed(Failure::stated(problem))),
        Recorded::Found(entries) => {
            return found::<W, S>(env, &entries).map_err(Unfinished::Failed);
        }
        Recorded::Begun(keys) => (keys, true),
        Recorded::Needless => match env.config.remember.then(|| intent.keys()) {
            Some(Ok(Some((journal, keys)))) => {
                intent.enrol(journal, &keys);
                (keys, false)
            }
            _ => return result,
        },
    };

    let (codec, mut unstored) = (Codec::of(&env.config).expect("it has keys"), None);
    let mut changes = Vec::with_capacity(items);
    let mut keys = keys.into_iter();
    let mut note = |outcome: Result<&S::Output, bool>| {
        let bytes = outcome.and_then(|output| {
            codec.encode(output, wrote).map_err(|failure| {
                unstored = Some(failure);
                true
            })
        });
        let change = match bytes {
            Ok(bytes) => Some(Change::Finish(bytes)),
            Err(in_doubt) => wrote.then_some(if in_doubt {
                Change::Doubt
            } else {
                Change::Remove
            }),
        };
        changes.extend(keys.next().zip(change));
    };
    match &result {
        Ok(output) => S::each(output, items).for_each(|it| note(Ok(it))),
        Err(Unfinished::Cancelled { in_doubt }) => {
            // A thread that is left behind cannot say what its edges have written.
            let is_unheard = env.config.blocking && !env.config.writes_once();
            (0..items).for_each(|_| note(Err(*in_doubt || is_unheard)));
        }
        Err(Unfinished::Failed(failure)) => {
            let in_doubt = failure.follows_write()
                || failure.verdict() == Verdict::Unknown
                || (is_declared && failure.may_have_landed());
            let each = |it: Result<&_, &Failure>| note(it.map_err(Failure::may_have_landed));
            if !(env.config.takes_batches && failure.for_each_item(items, each)) {
                (0..items).for_each(|_| note(Err(in_doubt)));
            }
        }
    }
    // The call has had its effect, so its result goes on even if it cannot be stored.
    if let Some(failure) = unstored {
        env.fail(NodeError::new(RunErrorKind::Failed, failure));
    }
    if let Some(journal) = env.run.journal.as_ref().filter(|_| !changes.is_empty()) {
        let stored = unless_cut_off(interrupt, journal.store.apply(changes)).await;
        env.run.check_store(stored.transpose());
    }
    result
}

/// Those items that had no entry were not written, and are sent again.
fn found<W: Worker, S: Shape<W>>(
    env: &NodeEnv,
    entries: &[Option<Entry>],
) -> Result<W::Out, Failure> {
    let unwritten = || Failure::with(Fault::NotAdmitted, Verdict::Refused);
    let mut shared = unwritten();
    S::combine(entries.iter().map(|entry| {
        let Some(entry) = entry else {
            return Err(shared.clone());
        };
        Codec::outcome(&env.config, entry).unwrap_or_else(|| match entry {
            // A failure of its own makes it the first of the next call, which then waits for it.
            Entry::Running => {
                shared = unwritten();
                Err(shared.clone())
            }
            _ => Err(Failure::with(Fault::Unreadable, Verdict::Unknown)),
        })
    }))
}
