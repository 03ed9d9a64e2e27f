//! What a sink writes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use rdkafka::Message as _;
use rdkafka::message::Headers;
use steadline::{DeadLetter, Pipeline, Verdict, sink};
use steadline_connectors::broker::{Encoder, Message};

use crate::cluster::{Cluster, number, until};

pub(crate) type Letters = Arc<Mutex<Vec<(u64, Verdict)>>>;

#[sink]
pub(crate) fn keep(letter: DeadLetter<u64>, letters: Letters) {
    letters.lock().unwrap().push((letter.item, letter.verdict));
}

#[tokio::test]
async fn overlapping_batches_keep_their_order_even_through_a_full_queue() {
    for queue in ["100000", "300"] {
        let cluster = Cluster::any(1);
        let topic = cluster.topic_with(|it| it.set("queue.buffering.max.messages", queue));
        let job = Pipeline::iter(0..30_000).to(topic.sink::<u64>().batch(100));
        job.run().await.unwrap();
        assert!(cluster.numbers().into_iter().eq(0..30_000));
    }
}

#[tokio::test]
async fn a_key_always_goes_to_one_partition() {
    let cluster = Cluster::any(4);
    let keyed = Encoder::new(|it: &u64| Ok(Message::json(it)?.with_key((it % 20).to_string())));
    let job = Pipeline::iter(0..400).to(cluster.topic().sink_with(keyed));
    job.run().await.unwrap();
    let records = cluster.records(&cluster.name);
    for key in 0..20 {
        let with_key = records
            .iter()
            .filter(|it| it.key() == Some(key.to_string().as_bytes()));
        let with_key: Vec<_> = with_key.collect();
        assert!(
            with_key
                .iter()
                .all(|it| it.partition() == with_key[0].partition())
        );
        assert!(with_key.into_iter().map(number).eq((key..400).step_by(20)));
    }
}

#[tokio::test]
async fn items_that_cannot_be_sent_cost_only_themselves() {
    let cluster = Cluster::any(1);
    let encoder = Encoder::new(|it: &u64| match it {
        3 => Err(std::fmt::Error.into()),
        6 => Ok(Message::new(vec![0; 1_000_001])),
        _ => Message::json(it),
    });
    let letters = Letters::default();
    let sink = cluster
        .topic()
        .sink_with(encoder)
        .dead_letters(keep(letters.clone()));
    Pipeline::iter(0..10).to(sink).run().await.unwrap();
    assert_eq!(cluster.numbers(), [0, 1, 2, 4, 5, 7, 8, 9]);
    assert_eq!(
        *letters.lock().unwrap(),
        [3, 6].map(|it| (it, Verdict::Permanent))
    );
}

#[tokio::test]
async fn a_batch_of_large_messages_is_full_long_before_it_has_a_thousand() {
    let cluster = Cluster::any(1);
    let large = Encoder::new(|_: &u64| Ok(Message::new(vec![0; 256 << 10])));
    let sink = cluster.topic().sink_with(large);
    let numbers = futures::stream::iter(0..50).chain(futures::stream::pending());
    let mut job = Pipeline::stream(numbers).to(sink.linger(Duration::from_secs(3600)));
    let (monitor, run) = (job.monitor(), tokio::spawn(job.run()));

    until(|| (monitor.report().node(&cluster.name)).is_some_and(|it| it.delivered >= 32)).await;
    run.abort();
}

#[tokio::test]
async fn the_properties_of_a_message_from_rabbitmq_become_headers() {
    let cluster = Cluster::any(1);
    let mut message = Message::new("1");
    message.properties.correlation_id = Some("request-1".into());
    message.properties.priority = Some(3);
    let sink = cluster.topic().sink_with(Encoder::message());
    sink.call(vec![message]).await.unwrap();

    let record = cluster.records(&cluster.name).remove(0);
    let headers = record.headers().unwrap().iter();
    let expected = [("correlation-id", &b"request-1"[..]), ("priority", b"3")];
    assert!(headers.map(|it| (it.key, it.value.unwrap())).eq(expected));
}
