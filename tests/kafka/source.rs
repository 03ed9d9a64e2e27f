//! What a source reads, and what it commits.

use rdkafka::Message as _;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use steadline::{Pipeline, Verdict};
use steadline_connectors::broker::{Decoder, Encoder, Message};

use crate::cluster::{Cluster, PATIENCE, let_commits_pass, sorted, until};
use crate::worker::{Events, POISON, Worker};

#[tokio::test]
async fn a_new_group_reads_from_the_start_and_the_next_run_carries_on() {
    let cluster = Cluster::any(3);
    cluster.put(0..3000);
    let mut worker = Worker::start(cluster.group());
    worker.has_written(3000).await;
    assert_eq!(sorted(worker.stop().await), Vec::from_iter(0..3000));
    assert_eq!(cluster.committed(), [1000; 3]);

    cluster.put(3000..3003);
    let mut worker = Worker::start(cluster.group());
    worker.has_written(3).await;
    assert_eq!(sorted(worker.stop().await), [3000, 3001, 3002]);
}

#[tokio::test]
async fn no_commit_passes_an_unsettled_message_and_its_key_survives_redelivery() {
    let cluster = Cluster::any(1);
    cluster.put(0..10);
    let mut worker = Worker::holding(cluster.group(), |number, _| number == 2);
    worker.has_written(9).await;
    let first = worker.begun();
    // Nothing waits for a run that is dropped, but its consumer still commits and leaves.
    worker.abort().await;
    until(|| cluster.committed() != [0]).await;
    assert_eq!(cluster.committed(), [2]);

    let mut worker = Worker::start(cluster.group());
    worker.has_written(8).await;
    assert_eq!(worker.begun(), first[2..]);
    assert!(first.windows(2).all(|pair| pair[0].1 != pair[1].1));
    worker.stop().await;
    assert_eq!(cluster.committed(), [10]);
}

#[tokio::test]
async fn a_stop_commits_what_drains_after_it() {
    let cluster = Cluster::any(1);
    cluster.put(0..10);
    let mut worker = Worker::holding(cluster.group(), |number, _| number == 4);
    worker.has_written(9).await;
    worker.signal();
    let_commits_pass().await;
    assert_eq!(cluster.committed(), [4]);
    worker.release();
    worker.stop().await;
    assert_eq!(cluster.committed(), [10]);
}

#[tokio::test]
async fn a_message_that_the_sink_refuses_is_not_committed() {
    let cluster = Cluster::any(1);
    cluster.put([0, 1, POISON, 3]);
    let error = Worker::start(cluster.group()).failure().await;
    assert_eq!(error.verdict(), Verdict::Permanent);
    assert_eq!(cluster.committed(), [2]);
}

#[tokio::test]
async fn commits_pass_transaction_markers() {
    let cluster = Cluster::any(1);
    let mut config = cluster.config();
    let producer: BaseProducer = config
        .set("transactional.id", &cluster.name)
        .create()
        .unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    // Each transaction takes three offsets.
    for bodies in [["1", "2"], ["3", "4"]] {
        producer.begin_transaction().unwrap();
        for body in bodies {
            producer
                .send(BaseRecord::<(), _>::to(&cluster.name).payload(body))
                .unwrap();
        }
        producer.commit_transaction(PATIENCE).unwrap();
    }

    // The mock gives its markers no checksum.
    let group = cluster.group_with(|it| it.set("check.crcs", "false"));
    let mut worker = Worker::holding(group, |number, _| number == 3);
    worker.has_written(3).await;
    let_commits_pass().await;
    assert_eq!(cluster.committed(), [3]);
    worker.release();
    assert_eq!(sorted(worker.stop().await), [1, 2, 3, 4]);
    assert_eq!(cluster.committed(), [6]);
}

#[tokio::test]
async fn an_undecodable_message_fails_the_run_or_becomes_a_letter_with_its_bytes() {
    let cluster = Cluster::any(1);
    let bodies: [&[u8]; 3] = [b"1", b"\xffhunter2", b"3"];
    cluster.put_bodies(bodies.map(|body| (0, body.to_vec())));
    let error = Worker::start(cluster.group()).failure().await;
    let shown = format!("{error} {error:?} {:#}", error.error());
    assert!(
        shown.contains("offset 1 of partition 0") && !shown.contains("hunter2"),
        "{shown}"
    );
    assert_eq!(cluster.committed(), [1]);

    let bad = cluster.create_topic();
    let letters = cluster.builder().build().unwrap().topic(&bad);
    let source = cluster.group().source();
    let source = source.dead_letters(letters.sink_with(Encoder::message().letters()));
    let mut worker = Worker::of(Pipeline::new(source), 1, |_, _| false);
    worker.has_written(1).await;
    assert_eq!(worker.stop().await, [3]);
    assert_eq!(cluster.committed(), [3]);
    let [letter] = &cluster.records(&bad)[..] else {
        panic!("there is not one letter");
    };
    assert_eq!(letter.payload(), Some(bodies[1]));
    let mut headers = letter.headers().unwrap().iter();
    assert!(headers.any(|it| (it.key, it.value) == ("steadline-verdict", Some(b"permanent"))));
}

#[tokio::test]
async fn messages_come_back_whole_and_a_tombstone_is_not_an_empty_body() {
    let cluster = Cluster::any(1);
    let full = Message::json(&7).unwrap().with_key("k").with_id("seven");
    let messages = [
        full.with_header("trace", [0, 255]),
        Message::new("").with_key(""),
        Message::tombstone("k"),
    ];
    let sink = cluster.topic().sink_with(Encoder::message());
    Pipeline::iter(messages.clone())
        .to(sink)
        .run()
        .await
        .unwrap();
    let records = cluster.records(&cluster.name);
    assert_eq!(
        (records[1].payload(), records[2].payload()),
        (Some(&[][..]), None)
    );

    let whole = cluster.topic().group(&format!("{}-whole", cluster.name));
    let whole = Pipeline::new(whole.source_with(Decoder::message())).take(3);
    let bodies = Pipeline::new(cluster.group().source_with(Decoder::bytes()));
    let (whole, bodies) = tokio::join!(whole.collect(), bodies.collect());
    assert_eq!(whole.unwrap(), messages);
    let error = bodies.unwrap_err();
    assert_eq!(error.index(), Some(2));
    assert!(format!("{:#}", error.error()).contains("a tombstone has no body"));
}

#[tokio::test]
async fn with_ids_a_message_that_was_written_twice_has_one_key() {
    let cluster = Cluster::any(1);
    let twice = [1, 2, 1].map(|it| Message::json(&it).unwrap().with_id(it.to_string()));
    let sink = cluster.topic().sink_with(Encoder::message());
    Pipeline::iter(twice).to(sink).run().await.unwrap();
    let sink = cluster.topic().with_ids().sink::<u64>();
    Pipeline::iter([5, 5]).to(sink).run().await.unwrap();
    assert!(
        cluster
            .records(&cluster.name)
            .iter()
            .all(|record| { (record.headers().unwrap().iter()).any(|it| it.key == "message-id") })
    );

    let by_id = Worker::start(
        cluster
            .topic()
            .with_ids()
            .group(&format!("{}-ids", cluster.name)),
    );
    for (mut worker, are_alike) in [(by_id, true), (Worker::start(cluster.group()), false)] {
        worker.has_written(5).await;
        let keys: Vec<_> = worker.begun().into_iter().map(|(_, key)| key).collect();
        assert_eq!(keys[0] == keys[2], are_alike);
        assert!(keys[0] != keys[1] && keys[3] != keys[4]);
        worker.stop().await;
    }
}

#[tokio::test]
async fn with_ids_different_messages_that_share_an_id_have_different_keys() {
    let cluster = Cluster::any(1);
    let order = |body| Message::new(body).with_id("order");
    let messages = [
        order("1"),
        order("2"),
        order("1").with_key("north"),
        order("1").with_header("event", "paid"),
        order("1").with_header("event", "refunded"),
        order(""),
        Message::tombstone("north").with_id("order"),
        order("").with_key("north"),
        // The first again, as a relay from RabbitMQ would repeat it.
        order("1").with_header("x-delivery-count", "1"),
    ];
    let sink = cluster.topic().sink_with(Encoder::message());
    Pipeline::iter(messages).to(sink).run().await.unwrap();

    let group = cluster.topic().with_ids().group(&cluster.name);
    let mut worker = Worker::decoding(group, Decoder::new(|_| Ok(0)));
    worker.has_written(9).await;
    let mut keys: Vec<_> = worker.begun().into_iter().map(|(_, key)| key).collect();
    worker.stop().await;
    assert_eq!(keys[0], keys[8]);
    keys.sort_unstable();
    keys.dedup();
    assert_eq!(keys.len(), 8);
}

#[tokio::test]
async fn a_decoder_that_panics_fails_the_run_and_loses_nothing() {
    let cluster = Cluster::any(1);
    cluster.put(0..5);
    let decoder = Decoder::new(|message: &Message| {
        assert_ne!(message.body, b"3", "this panic is part of the test");
        message.parse()
    });
    let error = Worker::decoding(cluster.group(), decoder).failure().await;
    assert_eq!(error.verdict(), Verdict::Fatal);
    assert!(
        error.to_string().contains("panicked at offset 3"),
        "{error}"
    );
    assert_eq!(cluster.committed(), [3]);
}

#[tokio::test]
async fn a_start_at_the_end_is_fixed_by_the_first_run() {
    let cluster = Cluster::any(2);
    cluster.put(0..6);
    let worker = Worker::start(cluster.group().start_at_end());
    until(|| cluster.committed() == [3, 3]).await;
    assert_eq!(worker.stop().await, [0; 0]);

    cluster.put(6..8);
    let mut worker = Worker::start(cluster.group().start_at_end());
    worker.has_written(2).await;
    assert_eq!(sorted(worker.stop().await), [6, 7]);
}

#[tokio::test]
async fn an_offset_that_is_gone_fails_the_run_unless_that_is_accepted() {
    let (cluster, events) = (Cluster::any(1), Events::record());
    cluster.put(0..3);
    cluster.commit(50);
    let error = Worker::start(cluster.group()).failure().await;
    assert_eq!(error.verdict(), Verdict::Fatal);
    assert!(error.to_string().contains("`skip_deleted`"), "{error}");
    assert_eq!(cluster.committed(), [50]);

    let mut worker = Worker::start(cluster.group().skip_deleted());
    worker.has_written(3).await;
    assert_eq!(worker.stop().await, [0, 1, 2]);
    assert_eq!(cluster.committed(), [3]);
    assert!(
        events
            .text()
            .lines()
            .any(|it| it.contains("WARN") && it.contains("offset reset"))
    );
}

#[tokio::test]
async fn start_at_end_reads_a_partition_that_is_added_later_from_its_start() {
    let cluster = Cluster::any(2);
    cluster.put(0..6);
    cluster.commit_first_partition(2);
    let worker = Worker::start(cluster.group().start_at_end());
    until(|| cluster.committed() == [3, 3]).await;
    assert_eq!(sorted(worker.stop().await), [1, 3, 4, 5]);
}

#[tokio::test]
async fn a_relay_tells_a_null_header_from_an_empty_one() {
    let cluster = Cluster::any(1);
    let sent = [
        ("a", None),
        ("a", Some(&b""[..])),
        ("b", Some(b"")),
        ("message-id", None),
    ];
    let insert = |all: OwnedHeaders, &(key, value)| all.insert::<[u8]>(Header { key, value });
    let record = BaseRecord::<(), _>::to(&cluster.name).payload("1");
    let producer: BaseProducer = cluster.config().create().unwrap();
    let headers = sent.iter().fold(OwnedHeaders::new(), insert);
    producer.send(record.headers(headers)).unwrap();
    producer.flush(PATIENCE).unwrap();

    let messages = Pipeline::new(cluster.group().source_with(Decoder::message())).take(1);
    let sink = cluster.topic().sink_with(Encoder::message());
    messages.to(sink).run().await.unwrap();
    let records = cluster.records(&cluster.name);
    let relayed = records[1].headers().unwrap().iter();
    let mut relayed = Vec::from_iter(relayed.map(|it| (it.key, it.value)));
    // A message that could be relayed again is given an id.
    assert!(matches!(relayed.pop(), Some(("message-id", Some(_)))));
    assert_eq!(relayed, sent);
}
