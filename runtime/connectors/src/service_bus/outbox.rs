//! Sending. Each message is a transfer of its own, and so has an outcome of its own.

use std::pin::pin;
use std::time::Duration;

use fe2o3_amqp::link::SendError;
use fe2o3_amqp::types::messaging::{Data, Outcome, Rejected};
use fe2o3_amqp::{Sendable, Sender};
use futures_util::FutureExt;
use steadline::Verdict;
use tokio::sync::mpsc;
use tokio::task::unconstrained;

use super::connection::Connection;
use super::error::{self, Judged};
use super::{Entity, Error, wire};
use crate::broker::Message;
use crate::queue::{Entry, Outbox};

pub struct Sending(Sender, Connection);

impl Outbox for Entity {
    type Connection = Sending;
    type Prepared = Sendable<Data>;

    async fn connect(&self) -> Result<Sending, Error> {
        let mut connection = self.namespace.connect(&[&self.path]).await?;
        let sender = Sender::attach(&mut connection.session, wire::link_name(), &self.path).await;
        Ok(Sending(sender.or_refused()?, connection))
    }

    fn prepare(&self, message: Message) -> Result<Sendable<Data>, Error> {
        Ok(wire::write(message)?.into())
    }

    async fn send(
        &self,
        Sending(sender, _): &mut Sending,
        entries: &mut [Entry<Sendable<Data>>],
    ) -> Result<(), Error> {
        // If the call is cut off, only the messages that have left and have no answer are in doubt.
        let unsent = Error::new(Verdict::Refused, "Service Bus did not take the message");
        for entry in &mut *entries {
            entry.outcome = Some(Err(unsent.clone()));
        }
        let (sent, mut unanswered) = mpsc::unbounded_channel();
        let sending = async move {
            for Entry {
                message, outcome, ..
            } in entries
            {
                let unsent = outcome.take();
                match sender.send_batchable_ref(message).await {
                    Ok(answer) => _ = sent.send((answer, outcome)),
                    Err(SendError::MessageSizeExceeded(it)) => {
                        let (size, most) = (it.size, it.max_size);
                        let words =
                            format!("a message has {size} bytes, and Service Bus takes {most}");
                        *outcome = Some(Err(Error::new(Verdict::Permanent, words)));
                    }
                    Err(other) => {
                        *outcome = unsent;
                        return error::lost(&other);
                    }
                }
            }
            drop(sent);
            // The client would wait for ever for the answers on a connection that is lost.
            error::lost(&sender.on_detach().await)
        };
        let mut answering = pin!(async {
            while let Some((answer, outcome)) = unanswered.recv().await {
                *outcome = Some(match answer.await.or_lost()? {
                    Outcome::Accepted(_) => Ok(()),
                    Outcome::Rejected(Rejected { error: Some(cause) }) => {
                        Err(error::of_rejection(&cause))
                    }
                    _ => Err(unsent.clone()),
                });
            }
            Ok(())
        });
        let lost = tokio::select! {
            biased;
            lost = sending => lost,
            answered = &mut answering => return answered,
        };
        // These answers came before the end.
        _ = unconstrained(answering).now_or_never();
        Err(lost)
    }

    fn drops_repeats_for(&self) -> Duration {
        self.duplicate_detection
    }

    fn is_open(&self, Sending(_, connection): &Sending) -> bool {
        connection.is_open()
    }

    async fn close(&self, Sending(sender, connection): Sending) {
        _ = sender.close().await;
        connection.close().await;
    }
}
