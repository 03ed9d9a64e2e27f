//! The Kafka source and sink beside bare rdkafka with the same guarantees and settings.
//!
//! A writer is timed from when it is connected until all is acknowledged, and a reader from its first
//! message to its last. The ways take turns, and figures are medians. The cluster is a mock in this
//! process, unless `STEADLINE_KAFKA_BROKERS` names one, which must speak Kafka 4's group protocol.
//!
//!     benches/run kafka

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/kafka/cluster.rs"]
mod cluster;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode::QueueFull;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use serde::{Deserialize, Serialize};
use steadline::{Closed, Output, Pipeline, sink, source};
use steadline_connectors::broker::{self, Encoder};
use steadline_connectors::kafka::Kafka;
use tokio::sync::Notify;

use crate::cluster::{Cluster, PATIENCE};

const ROUNDS: usize = 5;

/// The mock keeps 5 MB of each partition. Keys spread the messages evenly.
const PARTITIONS: i32 = 32;
const MESSAGES: u64 = 400_000;

/// Time for a producer that has one message to connect and get its id.
const WARM_UP: Duration = Duration::from_millis(600);

#[derive(Serialize, Deserialize)]
struct Flight {
    id: u64,
    route: String,
    km: f64,
    seats: u32,
}

type Flights = &'static [Flight];

#[source]
async fn send(
    #[output] out: &mut Output<&'static Flight>,
    flights: Flights,
    began: &OnceLock<Instant>,
) -> Result<(), Closed> {
    out.send(&flights[0]).await?;
    tokio::time::sleep(WARM_UP).await;
    began.get_or_init(Instant::now);
    for flight in &flights[1..] {
        out.send(flight).await?;
    }
    Ok(())
}

async fn write(cluster: &Cluster, flights: Flights) -> Result<Duration> {
    let keyed = Encoder::new(|it: &&Flight| Ok(broker::Message::json(it)?.with_key(&*it.route)));
    let sink = Kafka::new(&cluster.brokers)?
        .topic(&cluster.name)
        .sink_with(keyed);
    let began = Arc::new(OnceLock::new());
    Pipeline::new(send(flights, began.clone()))
        .to(sink)
        .run()
        .await?;
    Ok(began.wait().elapsed())
}

/// Says when every message is acknowledged, or that one has failed.
struct Acknowledgements(AtomicU64, mpsc::Sender<bool>);

impl ClientContext for Acknowledgements {}

impl ProducerContext for Acknowledgements {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if result.is_err() || self.0.fetch_add(1, Relaxed) + 1 == MESSAGES {
            self.1.send(result.is_ok()).ok();
        }
    }
}

fn write_bare(cluster: &Cluster, flights: Flights) -> Result<Duration> {
    let (done, all_written) = mpsc::channel();
    let producer: ThreadedProducer<_> = (cluster.config())
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random")
        .create_with_context(Acknowledgements(AtomicU64::new(0), done))?;
    let mut body = Vec::new();
    let mut send = |flight: &Flight| -> Result<()> {
        body.clear();
        serde_json::to_writer(&mut body, flight)?;
        let (key, value) = ("content-type", Some("application/json"));
        let headers = OwnedHeaders::new_with_capacity(1).insert(Header { key, value });
        let mut record = BaseRecord::to(&cluster.name)
            .key(&flight.route)
            .payload(&body)
            .headers(headers);
        while let Err((error, returned)) = producer.send(record) {
            ensure!(error.rdkafka_error_code() == Some(QueueFull), error);
            record = returned;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    };
    send(&flights[0])?;
    thread::sleep(WARM_UP);
    let began = Instant::now();
    flights[1..].iter().try_for_each(send)?;
    ensure!(all_written.recv()?);
    Ok(began.elapsed())
}

#[derive(Default)]
struct Tally {
    began: Option<Instant>,
    count: u64,
    sum: u64,
}

impl Tally {
    /// How long all the flights took, once the last has come.
    fn add(&mut self, flight: &Flight) -> Option<Duration> {
        let began = *self.began.get_or_insert_with(Instant::now);
        self.count += 1;
        self.sum += flight.id;
        (self.count == MESSAGES).then(|| {
            assert_eq!(self.sum, (0..MESSAGES).sum::<u64>());
            began.elapsed()
        })
    }
}

#[sink]
fn count(flight: &Flight, tally: &mut Tally, done: &(OnceLock<Duration>, Notify)) {
    if let Some(time) = tally.add(flight) {
        done.0.get_or_init(|| time);
        done.1.notify_one();
    }
}

// The older protocol would have each round wait three seconds for its group to form.
const PROTOCOL: (&str, &str) = ("group.protocol", "consumer");

async fn read(cluster: &Cluster) -> Result<Duration> {
    let kafka = Kafka::builder(&cluster.brokers)
        .set(PROTOCOL.0, PROTOCOL.1)
        .build()?;
    let source = kafka
        .topic(&cluster.name)
        .group(&cluster.name)
        .source::<Flight>();
    let done = Arc::new((OnceLock::new(), Notify::new()));
    let job = Pipeline::new(source).to(count(Tally::default(), done.clone()));
    job.run_until(done.1.notified(), PATIENCE).await?;
    Ok(*done.0.wait())
}

fn read_bare(cluster: &Cluster) -> Result<Duration> {
    let consumer: BaseConsumer = (cluster.config())
        .set(PROTOCOL.0, PROTOCOL.1)
        .set("group.id", &cluster.name)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.offset.store", "false")
        .set("auto.commit.interval.ms", "1000")
        .set("check.crcs", "true")
        .set("queued.max.messages.kbytes", "16384")
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    consumer.subscribe(&[&cluster.name])?;
    let mut tally = Tally::default();
    let time = loop {
        let Some(message) = consumer.poll(PATIENCE).transpose()? else {
            continue;
        };
        let time = tally.add(&serde_json::from_slice(
            message.payload().unwrap_or_default(),
        )?);
        consumer.store_offset_from_message(&message)?;
        if let Some(time) = time {
            break time;
        }
    };
    consumer.commit_consumer_state(CommitMode::Sync)?;
    Ok(time)
}

#[tokio::main]
async fn main() -> Result<()> {
    let flight = |id| Flight {
        id,
        route: format!("AKL-{id:08}"),
        km: id as f64 / 7.0,
        seats: 180,
    };
    let flights = &*Vec::from_iter((0..MESSAGES).map(flight)).leak();
    let (mut writes, mut reads) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        // Each reader checks what the other way wrote.
        let [one, other] = [(); 2].map(|()| Cluster::any(PARTITIONS));
        writes.push([write(&one, flights).await?, write_bare(&other, flights)?]);
        reads.push([read(&other).await?, read_bare(&one)?]);
        for cluster in [one, other] {
            ensure!(cluster.committed().iter().sum::<i64>() == MESSAGES as i64);
        }
    }
    for (name, rounds) in [("sink", writes), ("source", reads)] {
        let median = |figure: fn([f64; 2]) -> f64| {
            let rates = rounds
                .iter()
                .map(|it| it.map(|time| MESSAGES as f64 / time.as_secs_f64()));
            let mut figures: Vec<_> = rates.map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[ROUNDS / 2]
        };
        let (ours, bare) = (median(|[ours, _]| ours), median(|[_, bare]| bare));
        let ratio = median(|[ours, bare]| ours / bare);
        println!(
            "{name:<6} {ours:>9.0} messages/s, bare {bare:>9.0}, {ratio:.2} of bare in a round"
        );
    }
    Ok(())
}
