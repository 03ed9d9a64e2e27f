//! The link to a dead-letter sink, on which a letter waits for the journal.
//!
//! A replay makes an item's writes, so no item may have both a write and a letter that a replay
//! would send. If the write came first, the letter becomes `Unknown`. If the letter comes first, it
//! is the item's outcome in the journal, where a redelivery finds it.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::DeadLetter;
use super::codec::{LETTER_OF_A_DOUBT, is_letter, letter, may_have_written};
use super::intent::looks;
use crate::failure::{Failure, Verdict};
use crate::flow::{Capacity, Chunk, End, Input, Receiver, Sender, Upstream, link};
use crate::identity::Key;
use crate::run::{BoxFuture, NodeEnv};
use crate::settle::ItemMeta;
use crate::store::{Change, Entry};

pub(crate) type LetterSender<T> = Sender<Posted<T>>;

pub(crate) struct Posted<T> {
    pub(super) letter: DeadLetter<T>,
    /// Gives the letter's verdict, or `None` if the store has failed.
    pub(super) check: Option<BoxFuture<Option<Verdict>>>,
}

pub(crate) fn letter_link<T: Send + 'static>() -> (LetterSender<T>, Input<DeadLetter<T>>) {
    let (sender, receiver) = link();
    let checked = Checked {
        receiver,
        waiting: Chunk::default(),
        end: None,
    };
    (sender, Input(Box::new(|| Box::new(checked))))
}

struct Checked<T> {
    receiver: Receiver<Posted<T>>,
    waiting: Chunk<Posted<T>>,
    end: Option<End>,
}

impl<T: Send> Upstream<DeadLetter<T>> for Checked<T> {
    fn poll_chunk(
        &mut self,
        chunk: &mut Chunk<DeadLetter<T>>,
        capacity: Capacity,
        cx: &mut Context<'_>,
    ) -> Poll<Option<End>> {
        if self.waiting.is_empty() && self.end.is_none() {
            self.end = ready!(self.receiver.poll_chunk(&mut self.waiting, capacity, cx));
        }
        let mut is_waiting = false;
        for Posted { letter, check } in &mut self.waiting.items {
            match check.as_mut().map(|it| it.as_mut().poll(cx)) {
                None => {}
                Some(Poll::Pending) => is_waiting = true,
                Some(Poll::Ready(Some(verdict))) => {
                    letter.error = letter.error.clone().into_verdict(verdict);
                    (letter.verdict, *check) = (verdict, None);
                }
                // The run has failed, and these items stay unsettled.
                Some(Poll::Ready(None)) => {
                    self.close();
                    return Poll::Ready(Some(End::Interrupted));
                }
            }
        }
        if is_waiting {
            return Poll::Pending;
        }
        let Chunk { items, metas } = mem::take(&mut self.waiting);
        chunk.extend(items.into_iter().map(|it| it.letter).collect(), &metas);
        Poll::Ready(self.end)
    }

    fn close(&mut self) -> usize {
        self.receiver.close() + mem::take(&mut self.waiting).len()
    }
}

/// What must be done in the journal before `item` has a letter, if anything.
pub(super) fn check(
    env: &Arc<NodeEnv>,
    item: ItemMeta,
    failure: &Failure,
) -> Option<BoxFuture<Option<Verdict>>> {
    let (journal, identity) = env.run.journal.as_ref().zip(item.lasting_identity())?;
    if !journal.is_shared() && !journal.is_used() {
        return None;
    }
    let later = env.followers().filter(|it| it.identity != env.identity);
    let writers = later.filter(|it| it.config.may_need_journal);
    let nodes = [env.identity]
        .into_iter()
        .chain(writers.map(|it| it.identity));
    let keys = Vec::from_iter(nodes.map(|node| Key::new(node.and(identity))));
    let (env, failure) = (env.clone(), failure.clone());
    Some(Box::pin(async move {
        let (run, journal) = (&env.run, env.run.journal.as_ref()?);
        let mut looks = looks();
        let found = loop {
            let reads = keys.iter().map(|&key| (key, Change::Read)).collect();
            let found = run.check_store(journal.store.apply(reads).await)?;
            if !found.contains(&Some(Entry::Running)) {
                break found;
            }
            looks().await;
        };
        let own = found[0].as_ref();
        let others = own.filter(|it| !is_letter(it)).into_iter();
        let mut others = others.chain(found[1..].iter().flatten());
        let mut verdict = failure.verdict();
        if verdict != Verdict::Unknown && others.any(may_have_written) {
            verdict = Verdict::Unknown;
            env.counters.found_written.add(1);
        }

        let is_tracked = item.claim.is_some_and(|it| run.ledger.holds_token(it));
        let outcome = match own {
            // The letter is now the one place in which an operator can settle the doubt.
            Some(Entry::InDoubt) => Some(LETTER_OF_A_DOUBT.into()),
            _ if verdict == Verdict::Unknown || own.is_some_and(is_letter) => None,
            _ => (is_tracked && env.keeps_letters()).then(|| letter(&failure)),
        };
        for (place, &key) in keys.iter().enumerate() {
            if found[place].is_some() || (place == 0 && outcome.is_some()) {
                journal.tie(key, &item, &run.ledger);
            }
        }
        if let Some(outcome) = outcome {
            let stored = journal
                .store
                .apply(vec![(keys[0], Change::Finish(outcome))]);
            run.check_store(stored.await)?;
        }
        Some(verdict)
    }))
}
