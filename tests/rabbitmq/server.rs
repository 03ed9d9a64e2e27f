//! The broker that `tests/services` has started, reached without the connector.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;
use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use steadline_connectors::rabbitmq::RabbitMq;
use tokio::process::Command;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::{Instant, sleep};

/// A test that restarts the broker or changes its settings has it to itself.
static SERVER: RwLock<()> = RwLock::const_new(());

pub(crate) fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `tests/services rabbitmq`"))
}

pub(crate) fn home() -> PathBuf {
    variable("STEADLINE_RABBITMQ_HOME").into()
}

/// Asks for the broker's folder first, so that it is never some other `AMQP_URL` that is used.
pub(crate) fn uri() -> AMQPUri {
    assert!(home().is_dir());
    variable("AMQP_URL").parse().unwrap()
}

/// `stop`, `start`, or a command of rabbitmqctl.
pub(crate) async fn control(arguments: &[&str]) -> String {
    let mut control = Command::new(home().join("control"));
    let output = control.args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn until(mut condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    let (caller, began) = (std::panic::Location::caller(), Instant::now());
    async move {
        while !condition().await {
            assert!(began.elapsed().as_secs() < 120, "{caller} never came true");
            sleep(Duration::from_millis(10)).await;
        }
    }
}

pub(crate) struct Broker {
    pub(crate) channel: Channel,
    _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

impl Broker {
    pub(crate) async fn shared() -> Self {
        let _turn = Ok(SERVER.read().await);
        let channel = channel().await;
        Self { channel, _turn }
    }

    pub(crate) async fn alone() -> Self {
        let _turn = Err(SERVER.write().await);
        let channel = channel().await;
        Self { channel, _turn }
    }

    pub(crate) async fn start_again(&mut self) {
        control(&["start"]).await;
        self.channel = channel().await;
    }

    pub(crate) fn mq(&self) -> RabbitMq {
        RabbitMq::new(&uri().to_string()).unwrap()
    }

    pub(crate) async fn queue(&self) -> String {
        self.queue_of("classic").await
    }

    pub(crate) async fn queue_of(&self, kind: &str) -> String {
        self.queue_with([("x-queue-type", text(kind))]).await
    }

    /// A queue that turns down what would make it longer than `length`.
    pub(crate) async fn short_queue(&self, length: i32) -> String {
        let limit = ("x-max-length", length.into());
        self.queue_with([limit, ("x-overflow", text("reject-publish"))])
            .await
    }

    async fn queue_with<const N: usize>(&self, arguments: [(&str, AMQPValue); N]) -> String {
        let (name, table) = (unique_name(), table(arguments));
        let durable = QueueDeclareOptions::durable();
        let declared = self.channel.queue_declare((*name).into(), durable, table);
        declared.await.unwrap();
        name
    }

    pub(crate) async fn delete(&self, queue: &str) {
        let deleted = self.channel.queue_delete(queue.into(), Default::default());
        deleted.await.unwrap();
    }

    /// An exchange that sends the key `good` to each of `queues`, and any other key nowhere.
    pub(crate) async fn exchange(&self, queues: &[&str]) -> String {
        let (name, channel, none) = (unique_name(), &self.channel, FieldTable::default);
        let kind = ExchangeKind::Direct;
        let declared = channel.exchange_declare((*name).into(), kind, Default::default(), none());
        declared.await.unwrap();
        for &queue in queues {
            let (from, key) = ((*name).into(), "good".into());
            let bound = channel.queue_bind(queue.into(), from, key, Default::default(), none());
            bound.await.unwrap();
        }
        name
    }

    /// An exchange that sends a message to `queue` if its header `to` is `good`, and otherwise nowhere.
    pub(crate) async fn headers_exchange(&self, queue: &str) -> String {
        let (name, channel, kind) = (unique_name(), &self.channel, ExchangeKind::Headers);
        let declared =
            channel.exchange_declare((*name).into(), kind, Default::default(), table([]));
        declared.await.unwrap();
        let (from, rule) = ((*name).into(), table([("to", text("good"))]));
        let bound = channel.queue_bind(queue.into(), from, "".into(), Default::default(), rule);
        bound.await.unwrap();
        name
    }

    /// Publishes each number with itself as its id.
    pub(crate) async fn fill(&self, queue: &str, numbers: impl IntoIterator<Item = u64>) {
        let messages = numbers.into_iter().map(|it| (it.to_string(), id(it)));
        self.publish(queue, messages).await;
    }

    pub(crate) async fn publish(
        &self,
        queue: &str,
        messages: impl IntoIterator<Item = (impl AsRef<[u8]>, BasicProperties)>,
    ) {
        let (mut confirms, channel) = (Vec::new(), &self.channel);
        for (body, properties) in messages {
            let (to, options) = (queue.into(), Default::default());
            let sent = channel.basic_publish("".into(), to, options, body.as_ref(), properties);
            confirms.push(sent.await.unwrap());
        }
        let confirms = try_join_all(confirms).await.unwrap();
        assert!(confirms.iter().all(|it| it.is_ack()));
    }

    /// How many messages wait to be delivered, and how many consumers there are.
    pub(crate) async fn counts(&self, queue: &str) -> (u32, u32) {
        let passive = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let found = (self.channel).queue_declare(queue.into(), passive, Default::default());
        let queue = found.await.unwrap();
        (queue.message_count(), queue.consumer_count())
    }

    pub(crate) async fn ready(&self, queue: &str) -> u32 {
        self.counts(queue).await.0
    }

    /// With those that are delivered and not acknowledged. It takes a second or so.
    pub(crate) async fn total(&self, queue: &str) -> u32 {
        let table = control(&["list_queues", "name", "messages"]).await;
        let mut rows = table.lines().filter_map(|row| row.split_once('\t'));
        rows.find(|row| row.0 == queue).unwrap().1.parse().unwrap()
    }

    pub(crate) async fn take(&self, queue: &str) -> Vec<Delivery> {
        let mut messages = Vec::new();
        let get = || (self.channel).basic_get(queue.into(), BasicGetOptions { no_ack: true });
        while let Some(message) = get().await.unwrap() {
            messages.push(message.delivery);
        }
        messages
    }

    pub(crate) async fn numbers(&self, queue: &str) -> Vec<u64> {
        self.take(queue).await.iter().map(number).collect()
    }
}

async fn channel() -> Channel {
    let connection = Connection::connect_uri(uri(), Default::default()).await;
    let channel = connection.unwrap().create_channel().await.unwrap();
    channel.confirm_select(Default::default()).await.unwrap();
    channel
}

pub(crate) fn unique_name() -> String {
    format!("test-{:x}", fastrand::u64(..))
}

pub(crate) fn table<const N: usize>(fields: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in fields {
        table.insert(name.into(), value);
    }
    table
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// The properties of a persistent message with this id.
pub(crate) fn id(id: impl ToString) -> BasicProperties {
    let persistent = BasicProperties::default().with_delivery_mode(2);
    persistent.with_message_id(id.to_string().into())
}

pub(crate) fn number(message: &Delivery) -> u64 {
    serde_json::from_slice(&message.data).unwrap()
}

pub(crate) fn header(message: &Delivery, name: &str) -> String {
    let headers = message.properties.headers().as_ref().unwrap();
    headers.inner()[name].as_long_string().unwrap().to_string()
}
