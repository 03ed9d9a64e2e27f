//! One round of publishing: many messages go out, and then each one's answer is read.

use std::pin::Pin;

use futures_util::FutureExt;
use futures_util::future::{MaybeDone, maybe_done};
use lapin::Confirmation;
use lapin::message::BasicReturnMessage;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use steadline::Verdict;

use super::error::{Judged, NO_ROUTE, PRECONDITION_FAILED, reply};
use super::link::Link;
use super::returns::{self, Returned};
use super::wire::{self, Outgoing};
use crate::Error;
use crate::queue::Entry;

/// Where messages go, and what the broker's answers mean there.
#[derive(Default)]
pub(super) struct Manner {
    /// With none, each message goes straight to the queue that its routing key names.
    pub(super) exchange: Option<ShortString>,
    pub(super) nack_means_full: bool,
    pub(super) allows_unrouted: bool,
}

/// Gives every entry an outcome. If this is dropped, those that have one are still right.
pub(super) async fn publish(link: &mut Link, manner: &Manner, entries: &mut [Entry<Outgoing>]) {
    let (sent, trouble) = match link.is_blocked() {
        true => {
            let words = "the broker is short of memory or disk, and takes no messages";
            (0, Some(Error::new(Verdict::Refused, words)))
        }
        false => send(link, manner, entries).await,
    };
    if entries.iter().all(|it| it.outcome.is_some()) {
        return;
    }
    let lost = || Error::new(Verdict::Refused, "the connection to the broker was lost");
    let trouble = trouble.unwrap_or_else(lost);
    let judged = |verdict| match trouble.verdict() {
        Verdict::Fatal => Err(trouble.clone()),
        _ => Err(trouble.clone().with_verdict(verdict)),
    };
    for (place, entry) in entries.iter_mut().enumerate() {
        let verdict = [Verdict::Refused, Verdict::Transient][usize::from(place < sent)];
        entry.outcome.get_or_insert_with(|| judged(verdict));
    }
}

/// Says how many messages went out, and why some of them have no outcome.
async fn send(
    link: &mut Link,
    manner: &Manner,
    entries: &mut [Entry<Outgoing>],
) -> (usize, Option<Error>) {
    let (channel, alone) = (&link.channel, entries.len() == 1);
    link.awaits_answers = true;

    let exchange = manner.exchange.as_ref();
    let options = BasicPublishOptions {
        mandatory: !manner.allows_unrouted,
        immediate: false,
    };
    let mut round = Round {
        exchange,
        flights: Vec::with_capacity(entries.len()),
    };
    for entry in entries
        .iter_mut()
        .take_while(|_| channel.status().connected())
    {
        let (was_in_doubt, message) = (entry.is_repeat(), &entry.message);
        let mut answer = Box::pin(maybe_done(async move {
            let write = channel.basic_publish(
                exchange.cloned().unwrap_or_default(),
                message.routing_key.clone(),
                options,
                &message.body,
                message.properties.clone(),
            );
            write.await?.await
        }));
        // The first poll queues the message, so they go in order and none waits for another.
        let _ = answer.as_mut().now_or_never();
        round.flights.push(Flight {
            message,
            answer,
            is_answered: false,
            carried: None,
            was_in_doubt,
            outcome: &mut entry.outcome,
        });
    }

    let (sent, mut trouble, mut is_one_bad) = (round.flights.len(), None::<Error>, false);
    for flight in &mut round.flights {
        flight.answer.as_mut().await;
        let answer = flight.take_answer().expect("it was awaited");
        flight.is_answered = answer.is_ok();
        match answer {
            Ok(true) => *flight.outcome = Some(Ok(())),
            Ok(false) => {
                // The same answer comes from a queue that crashed after storing the message, and
                // from an exchange with one queue that took it and another that did not.
                let verdict = match manner.nack_means_full {
                    true => Verdict::Refused,
                    false => Verdict::Transient,
                };
                let words = "the broker turned a message down, as it does when a queue is full or \
                             has crashed; to wait for room, see `wait_when_full` and `at_least_once`";
                *flight.outcome = Some(Err(Error::new(verdict, words)));
            }
            Err(error) if error.reply_code() != Some(PRECONDITION_FAILED) => {
                // The broker's own reason says more than the closed channel that follows from it.
                trouble.take_if(|it| it.reply_code().is_none() && error.reply_code().is_some());
                trouble.get_or_insert(error);
            }
            // What the broker has against the message itself, it had at any earlier attempt too.
            Err(error) if alone => {
                *flight.outcome = Some(Err(error.with_verdict(Verdict::Permanent)));
            }
            Err(error) => {
                is_one_bad = true;
                trouble = Some(error.with_verdict(Verdict::Transient));
            }
        }
    }
    drop(round);
    link.awaits_answers = false;
    for entry in entries[..sent]
        .iter_mut()
        .filter(|it| is_one_bad && it.outcome.is_none())
    {
        entry.message.is_suspect = true;
    }
    (sent, trouble)
}

/// An entry whose message has gone out.
struct Flight<'a, F: Future> {
    message: &'a Outgoing,
    answer: Pin<Box<MaybeDone<F>>>,
    is_answered: bool,
    /// The return that came with its answer, which may be that of any message in the round.
    carried: Option<Box<BasicReturnMessage>>,
    was_in_doubt: bool,
    outcome: &'a mut Option<Result<(), Error>>,
}

impl<F: Future<Output = lapin::Result<Confirmation>>> Flight<'_, F> {
    /// Whether the broker confirmed the message, as it does one that it has returned too.
    fn take_answer(&mut self) -> Option<Result<bool, Error>> {
        let answer = self.answer.as_mut().take_output()?;
        Some(answer.judged().map(|confirmation| {
            let is_ack = confirmation.is_ack();
            self.carried = confirmation.take_message().map(Box::new);
            is_ack
        }))
    }
}

/// However a round ends, its returns overrule its confirms.
struct Round<'a, F: Future<Output = lapin::Result<Confirmation>>> {
    exchange: Option<&'a ShortString>,
    flights: Vec<Flight<'a, F>>,
}

impl<F: Future<Output = lapin::Result<Confirmation>>> Drop for Round<'_, F> {
    fn drop(&mut self) {
        let mut is_complete = true;
        for flight in self.flights.iter_mut().filter(|it| !it.is_answered) {
            is_complete = false;
            // An answer that was never read can carry the return of a message whose answer was.
            if !matches!(*flight.answer, MaybeDone::Gone) {
                let _ = flight.answer.as_mut().now_or_never();
                flight.take_answer();
            }
        }
        if self.flights.iter().all(|it| it.carried.is_none()) {
            return;
        }
        let round = Vec::from_iter(self.flights.iter().map(|flight| {
            let carried = flight.carried.as_ref();
            let carried =
                carried.map(|it| wire::likeness(&it.routing_key, &it.properties, &it.data));
            (flight.message.likeness(), carried)
        }));
        for (flight, returned) in
            (self.flights.iter_mut()).zip(returns::assign(&round, is_complete))
        {
            match returned {
                Returned::No => {}
                // It is in doubt, as the others are whose answers never came.
                Returned::Perhaps if !is_complete => *flight.outcome = None,
                Returned::Perhaps | Returned::Yes => {
                    let in_doubt = flight.was_in_doubt || returned == Returned::Perhaps;
                    *flight.outcome =
                        Some(Err(unroutable(self.exchange, flight.message, in_doubt)));
                }
            }
        }
    }
}

fn unroutable(exchange: Option<&ShortString>, message: &Outgoing, in_doubt: bool) -> Error {
    let verdict = match (message.routes_itself, in_doubt) {
        // That is no message's fault, and must not turn the input into dead letters.
        (false, _) => Verdict::Fatal,
        (true, true) => Verdict::Unknown,
        (true, false) => Verdict::Permanent,
    };
    match exchange {
        Some(_) => reply(verdict, NO_ROUTE, "no queue is bound for a message's key"),
        None => reply(verdict, NO_ROUTE, "the queue does not exist"),
    }
}
