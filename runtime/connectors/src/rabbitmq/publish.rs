//! One round of publishing: many messages go out, and then each one's answer is read.

use std::collections::VecDeque;
use std::mem;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use steadline::{Failure, Verdict};

use super::error::{Error, Judged, PRECONDITION_FAILED};
use super::link::Link;
use super::wire::Outgoing;

/// The broker answers a message that is too large by closing the channel, which would leave its
/// neighbours in doubt. So one of this size, which is far below the usual limits, goes alone.
const LARGE: usize = 1024 * 1024;

const MANDATORY: BasicPublishOptions = BasicPublishOptions {
    mandatory: true,
    immediate: false,
};

/// A message of a batch, and what is known of it so far.
pub(super) struct Parcel {
    pub(super) place: usize,
    message: Outgoing,
    goes_alone: bool,
    /// Some attempt may have put it in a queue.
    pub(super) in_doubt: bool,
    pub(super) outcome: Option<Result<(), Failure>>,
}

impl Parcel {
    pub(super) fn new(place: usize, message: Outgoing) -> Self {
        Self {
            place,
            goes_alone: message.body.len() >= LARGE,
            message,
            in_doubt: false,
            outcome: None,
        }
    }
}

pub(super) fn rounds(parcels: &mut [Parcel]) -> impl Iterator<Item = &mut [Parcel]> {
    parcels.chunk_by_mut(|a, b| !a.goes_alone && !b.goes_alone)
}

/// `Ok` if every parcel has an outcome. If this is dropped, the parcels still say what is known.
///
/// With no `exchange`, each message goes straight to the queue that its routing key names.
pub(super) async fn publish(
    link: &mut Link,
    exchange: Option<&ShortString>,
    parcels: &mut [Parcel],
) -> Result<(), Error> {
    if link.is_blocked() {
        let words = "the broker is short of memory or disk, and takes no messages";
        return Err(Error::new(Verdict::Refused, words));
    }
    let (channel, alone) = (&link.channel, parcels.len() == 1);
    link.awaits_answers = true;

    let mut sent = Vec::with_capacity(parcels.len());
    let mut trouble = None;
    for parcel in parcels {
        if !channel.status().connected() {
            let words = "the connection to the broker was lost";
            trouble = Some(Error::new(Verdict::Refused, words));
            break;
        }
        let Parcel {
            message,
            goes_alone,
            in_doubt,
            outcome,
            ..
        } = parcel;
        let message = &*message;
        let was_in_doubt = mem::replace(in_doubt, true);
        let mut write = Box::pin(maybe_done(channel.basic_publish(
            exchange.cloned().unwrap_or_default(),
            message.routing_key.clone(),
            MANDATORY,
            &message.body,
            message.properties.clone(),
        )));
        // The first poll queues the message, so they go in order and none waits for another.
        let _ = write.as_mut().now_or_never();
        sent.push((write, message, was_in_doubt, goes_alone, in_doubt, outcome));
    }

    // lapin hands a returned message to the next confirm that it sees, which may be an earlier one's.
    let mut returned = VecDeque::new();
    for (mut write, message, was_in_doubt, goes_alone, in_doubt, outcome) in sent {
        write.as_mut().await;
        let answer = match write.as_mut().take_output().expect("it was awaited") {
            Ok(confirm) => confirm.await,
            Err(error) => Err(error),
        };
        let answer = answer.judged().map(|confirmation| {
            let taken = confirmation.is_ack();
            returned.extend(confirmation.take_message());
            taken
        });
        match (returned.pop_front_if(|it| message.is(it)), answer) {
            (Some(it), _) => {
                let error = unroutable(exchange, was_in_doubt).with_reply_code(it.reply_code);
                *outcome = Some(Err(error.into()));
            }
            (None, Ok(true)) => *outcome = Some(Ok(())),
            (None, Ok(false)) => {
                // Of an exchange's queues, some may have taken what another turned down.
                *in_doubt = was_in_doubt || exchange.is_some();
                let words = "the broker turned a message down, as it does when a queue is full";
                trouble.get_or_insert_with(|| Error::new(Verdict::Refused, words));
            }
            (None, Err(error)) if error.reply_code() != Some(PRECONDITION_FAILED) => {
                // The broker's own reason says more than the closed channel that follows from it.
                trouble.take_if(|it| it.reply_code().is_none() && error.reply_code().is_some());
                trouble.get_or_insert(error);
            }
            // What the broker has against the message itself, it had at any earlier attempt too.
            (None, Err(error)) if alone => {
                *outcome = Some(Err(error.meaning(Verdict::Permanent).into()));
            }
            (None, Err(error)) => {
                *goes_alone = true;
                trouble = Some(error.meaning(Verdict::Transient));
            }
        }
    }
    link.awaits_answers = false;
    trouble.map_or(Ok(()), Err)
}

fn unroutable(exchange: Option<&ShortString>, was_in_doubt: bool) -> Error {
    let unbound = "no queue is bound for a message's key";
    match exchange {
        Some(_) if was_in_doubt => Error::new(Verdict::Unknown, unbound),
        Some(_) => Error::new(Verdict::Permanent, unbound),
        // That is no message's fault, and must not turn the input into dead letters.
        None => Error::new(Verdict::Fatal, "the queue no longer exists"),
    }
}
