//! The idempotent producer, and the thread that collects its acknowledgements.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use steadline::Verdict;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};

use super::Error;
use super::client::{ClientThread, Log, TICK, logs, thread_gone};
use super::error::{self, code_of};
use super::health::Health;
use super::{Topic, record};
use crate::broker::Message;

/// How often a full queue is looked at.
const QUEUE_WAIT: Duration = Duration::from_millis(2);

/// Whether the cluster is within reach, or why it is no longer waited for.
type Reach = Result<bool, Error>;

/// Travels with a message. A batch is done when the last of its receipts is dropped.
struct Receipt {
    place: usize,
    failures: mpsc::UnboundedSender<(usize, Error)>,
}

impl Receipt {
    fn fail(&self, error: Error) {
        drop(self.failures.send((self.place, error)));
    }
}

#[derive(Default)]
struct Receipts {
    log: Log,
}

logs!(Receipts);

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Box<Receipt>) {
        if let Err((error, _)) = result {
            receipt.fail(error::of_delivery(code_of(error)));
        }
    }
}

pub(super) struct Producer {
    topic: Topic,
    client: Arc<BaseProducer<Receipts>>,
    reach: watch::Receiver<Reach>,
    /// Keeps batches in order while one of them waits.
    turn: Mutex<()>,
}

impl Producer {
    pub(super) async fn open(topic: Topic) -> Result<(Self, ClientThread), Error> {
        let open = move |is_wanted: &dyn Fn() -> bool| {
            let client = topic
                .settings
                .producer()
                .create_with_context(Receipts::default());
            let client: Arc<BaseProducer<_>> = Arc::new(client.map_err(error::of_client)?);
            let (log, limit) = (
                &client.context().log,
                topic.settings.resilience.sink.retry_for,
            );
            // Lines of the log go ahead of errors, so all of them must be read to find one.
            let poll = || {
                while client.in_flight_count() > 0 {
                    client.poll(Duration::ZERO);
                }
            };
            let health = Health::connect(client.client(), log, &topic, limit, is_wanted, poll)?;
            let (news, reach) = watch::channel(Ok(true));
            let producer = Self {
                topic,
                client: client.clone(),
                reach,
                turn: Mutex::default(),
            };
            Ok((producer, (client, health, news)))
        };
        ClientThread::start(open, |(client, mut health, news)| {
            // The last handle is this one, so the client is never dropped on the runtime.
            while Arc::strong_count(&client) > 1 {
                client.poll(TICK);
                drop(news.send_replace(health.check(client.client(), &client.context().log)));
            }
        })
        .await
    }

    /// Sends the messages, each with its place, and returns the places of those that failed.
    pub(super) async fn send(
        &self,
        messages: impl Iterator<Item = (usize, Message)>,
    ) -> Result<Vec<(usize, Error)>, Error> {
        let (failures, mut reported) = mpsc::unbounded_channel();
        // Yielding before it has its place in the line would let a later batch go first.
        let turn = unconstrained(self.turn.lock()).await;
        // What is held back here surely was not written, as is not known of what the client has.
        let mut reach = self.reach.clone();
        let reach = reach.wait_for(|it| !matches!(it, Ok(false))).await;
        reach.map(|it| it.clone()).map_err(|_| thread_gone())??;

        let mut stopped = None;
        for (place, message) in messages {
            let failures = failures.clone();
            let receipt = Box::new(Receipt { place, failures });
            match &stopped {
                None => stopped = self.enqueue(&message, receipt).await.err(),
                Some(error) => receipt.fail(error.clone()),
            }
        }
        drop((turn, failures));

        let mut failed = Vec::new();
        while reported.recv_many(&mut failed, usize::MAX).await > 0 {}
        // A producer that stops fails all that it holds, with a code that does not say why.
        if !failed.is_empty()
            && let Some(reason) = self.why_stopped()
        {
            let error = Error::new(
                Verdict::Unknown,
                format!("the producer has stopped: {reason}"),
            );
            let in_doubt = failed
                .iter_mut()
                .filter(|(_, it)| it.verdict() == Verdict::Unknown);
            in_doubt.for_each(|(_, it)| *it = error.clone());
        }
        Ok(failed)
    }

    /// Hands a message to the client, or fails its receipt. `Err` means that no more will be taken.
    async fn enqueue(&self, message: &Message, receipt: Box<Receipt>) -> Result<(), Error> {
        let mut record = BaseRecord::<[u8], [u8], _>::with_opaque_to(&self.topic.name, receipt);
        record.key = message.key.as_deref();
        record.payload = (!message.tombstone).then_some(&*message.body);
        record.headers = record::headers_of(message);

        let (limit, mut full_since) = (self.topic.settings.resilience.sink.retry_for, None);
        let error = loop {
            let Err((error, returned)) = self.client.send(record) else {
                return Ok(());
            };
            record = returned;
            match code_of(&error) {
                Code::QueueFull
                    if full_since.get_or_insert_with(Instant::now).elapsed() < limit =>
                {
                    sleep(QUEUE_WAIT).await;
                }
                Code::QueueFull => {
                    let words = format!("the producer's queue had no room for {limit:?}");
                    break Error::new(Verdict::Exhausted, words);
                }
                Code::MessageSizeTooLarge => {
                    let words = "a message is larger than `message.max.bytes`";
                    record
                        .delivery_opaque
                        .fail(Error::new(Verdict::Permanent, words));
                    return Ok(());
                }
                code => break error::of_topic(code).unwrap_or_else(|| self.refusal(code)),
            }
        };
        record.delivery_opaque.fail(error.clone());
        Err(error)
    }

    fn refusal(&self, code: Code) -> Error {
        let reason = self.why_stopped().unwrap_or_else(|| code.to_string());
        error::fatal(format!("the producer takes no more messages: {reason}"))
    }

    fn why_stopped(&self) -> Option<String> {
        self.client.client().fatal_error().map(|(_, reason)| reason)
    }
}
