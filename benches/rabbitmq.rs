//! The RabbitMQ sink and source beside bare lapin with the same guarantees.
//!
//! Every way publishes persistent JSON messages, each with an id, as mandatory and with confirms, or
//! decodes them and acknowledges them afterwards. Each connects once, without TLS, to a durable
//! queue. The ways take turns, and times are medians.
//!
//!     benches/run rabbitmq [quorum]

use std::collections::VecDeque;
use std::env;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, PublisherConfirm};
use serde::{Deserialize, Serialize};
use steadline::{Pipeline, sink};
use steadline_connectors::rabbitmq::RabbitMq;

const ROUNDS: usize = 5;
const MESSAGES: u64 = 60_000;
const QUEUE: &str = "benchmark";

/// How many messages bare lapin may have unconfirmed or unacknowledged.
const WINDOW: usize = 1_000;

/// The sum of the ids that have been read.
static READ: AtomicU64 = AtomicU64::new(0);

#[derive(Serialize, Deserialize)]
struct Flight {
    id: u64,
    route: String,
    km: f64,
}

fn flights() -> impl Iterator<Item = Flight> + Send {
    (0..MESSAGES).map(|id| Flight {
        id,
        route: "Auckland to Wellington".to_owned(),
        km: id as f64 / 8.0,
    })
}

#[derive(Debug, Clone, Copy)]
enum Way {
    /// Sends a window of messages, and then waits for all their confirms.
    PublishInBatches,
    /// Sends another message as soon as the oldest is confirmed.
    PublishInSlidingWindow,
    Sink,
    ConsumeAndAckEach,
    /// One acknowledgement for all that has arrived.
    ConsumeAndAckMany,
    Source,
}

/// Each way of reading empties the queue that the way before it has filled.
const WAYS: [Way; 6] = [
    Way::PublishInBatches,
    Way::ConsumeAndAckEach,
    Way::PublishInSlidingWindow,
    Way::ConsumeAndAckMany,
    Way::Sink,
    Way::Source,
];

#[sink]
fn tally(flight: &Flight) {
    READ.fetch_add(flight.id, Ordering::Relaxed);
}

async fn run(way: Way, url: &str) -> Result<()> {
    let queue = RabbitMq::new(url)?.queue(QUEUE);
    let job = match way {
        Way::Sink => Pipeline::iter(flights()).to(queue.sink::<Flight>()),
        Way::Source => (Pipeline::new(queue.source::<Flight>()).take(MESSAGES as _)).to(tally()),
        _ => return run_bare(way, url).await,
    };
    Ok(job.run().await.map(drop)?)
}

async fn run_bare(way: Way, url: &str) -> Result<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    match way {
        Way::ConsumeAndAckEach => consume(&channel, 1).await?,
        Way::ConsumeAndAckMany => consume(&channel, WINDOW / 4).await?,
        Way::PublishInBatches => publish_in_batches(&channel).await?,
        _ => publish_in_sliding_window(&channel).await?,
    }
    channel.close(200, "OK".into()).await?;
    Ok(connection.close(200, "OK".into()).await?)
}

async fn publish(channel: &Channel, flight: Flight) -> Result<PublisherConfirm> {
    let mandatory = BasicPublishOptions {
        mandatory: true,
        immediate: false,
    };
    let properties = BasicProperties::default()
        .with_delivery_mode(2)
        .with_content_type("application/json".into())
        .with_message_id(format!("{:036x}", flight.id).into());
    let body = serde_json::to_vec(&flight)?;
    let sent = channel.basic_publish("".into(), QUEUE.into(), mandatory, &body, properties);
    Ok(sent.await?)
}

async fn confirm(confirm: PublisherConfirm) -> Result<()> {
    ensure!(confirm.await? == Confirmation::Ack(None));
    Ok(())
}

async fn publish_in_batches(channel: &Channel) -> Result<()> {
    channel.confirm_select(Default::default()).await?;
    let mut batches = stream::iter(flights()).chunks(WINDOW);
    while let Some(batch) = batches.next().await {
        for sent in try_join_all(batch.into_iter().map(|it| publish(channel, it))).await? {
            confirm(sent).await?;
        }
    }
    Ok(())
}

async fn publish_in_sliding_window(channel: &Channel) -> Result<()> {
    channel.confirm_select(Default::default()).await?;
    let mut unconfirmed = VecDeque::new();
    let mut sends = (stream::iter(flights()).map(|it| publish(channel, it))).buffered(WINDOW / 10);
    while let Some(sent) = sends.try_next().await? {
        unconfirmed.push_back(sent);
        if unconfirmed.len() > WINDOW - WINDOW / 10 {
            confirm(unconfirmed.pop_front().context("one was pushed")?).await?;
        }
    }
    try_join_all(unconfirmed.into_iter().map(confirm)).await?;
    Ok(())
}

async fn consume(channel: &Channel, at_a_time: usize) -> Result<()> {
    channel.basic_qos(WINDOW as u16, Default::default()).await?;
    let (options, arguments) = Default::default();
    let consumer = (channel.basic_consume(QUEUE.into(), "".into(), options, arguments)).await?;
    let tag = consumer.tag();
    let mut arrivals = consumer.take(MESSAGES as usize).ready_chunks(at_a_time);
    while let Some(deliveries) = arrivals.next().await {
        let mut last = 0;
        for delivery in deliveries {
            let delivery = delivery?;
            let flight: Flight = serde_json::from_slice(&delivery.data)?;
            READ.fetch_add(flight.id, Ordering::Relaxed);
            last = delivery.delivery_tag;
        }
        let multiple = at_a_time > 1;
        (channel.basic_ack(last, BasicAckOptions { multiple })).await?;
    }
    // Without this, a quorum queue can lose the last acknowledgements when the channel is closed.
    Ok(channel.basic_cancel(tag, Default::default()).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    env::var("STEADLINE_RABBITMQ_HOME").context("run this through `tests/services rabbitmq --`")?;
    let url = env::var("AMQP_URL")?;
    let kind = env::args().find(|it| it == "quorum");
    let kind = kind.as_deref().unwrap_or("classic");
    let connection = Connection::connect(&url, Default::default()).await?;
    let admin = connection.create_channel().await?;
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    let durable = QueueDeclareOptions::durable();
    admin.queue_delete(QUEUE.into(), Default::default()).await?;

    let mut seconds = WAYS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (place, way) in WAYS.into_iter().enumerate() {
            let queue = admin.queue_declare(QUEUE.into(), durable, arguments.clone());
            let (waiting, reads) = (u64::from(queue.await?.message_count()), place as u64 % 2);
            ensure!(waiting == reads * MESSAGES, "{waiting} before {way:?}");
            let began = Instant::now();
            run(way, &url).await?;
            seconds[place].push(began.elapsed().as_secs_f64());
            ensure!(READ.swap(0, Ordering::Relaxed) == reads * (0..MESSAGES).sum::<u64>());
        }
    }

    println!("{MESSAGES} messages, {kind} queue");
    for place in [0, 2, 4, 1, 3, 5] {
        seconds[place].sort_by(f64::total_cmp);
        let (way, median) = (format!("{:?}", WAYS[place]), seconds[place][ROUNDS / 2]);
        println!("{way:<24}{:>9.0} a second", MESSAGES as f64 / median);
    }
    Ok(())
}
