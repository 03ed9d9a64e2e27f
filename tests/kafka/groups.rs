//! Rebalances, and staying in the group.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use steadline::Pipeline;
use steadline_connectors::broker::{Decoder, Message};
use steadline_connectors::kafka::{Builder, Kafka};

use crate::cluster::{Cluster, let_commits_pass, sorted, until};
use crate::worker::{Events, Worker};

#[tokio::test]
async fn a_stalled_pipeline_stays_in_its_group_and_stops_fetching() {
    const MESSAGES: u64 = 2500;
    let (cluster, events) = (Cluster::any(2), Events::record());
    let padded = |number: u64| [number.to_string().as_bytes(), &[b' '; 60_000]].concat();
    cluster.put_bodies((0..MESSAGES).map(|it| (it as i32 % 2, padded(it))));
    let decoded = Arc::new(AtomicUsize::new(0));
    let count = decoded.clone();
    let decoder = Decoder::new(move |message: &Message| {
        count.fetch_add(1, Relaxed);
        Message::new(&message.body[..8]).parse()
    });
    let group = cluster.group_with(|it| it.set("max.poll.interval.ms", "6000"));
    let mut worker = Worker::of(Pipeline::new(group.source_with(decoder)), 1, |it, _| it > 1);

    until(|| events.count("fetching is paused") > 0).await;
    let at_pause = decoded.load(Relaxed);
    tokio::time::sleep(Duration::from_secs(8)).await;
    assert_eq!(decoded.load(Relaxed), at_pause);
    assert!(at_pause < MESSAGES as usize);

    worker.release();
    worker.has_written(MESSAGES as usize).await;
    assert_eq!(
        (events.count(": assigned"), events.count(": revoked")),
        (1, 0)
    );
    let written = worker.stop().await;
    for partition in 0..2 {
        let of_it = written.iter().copied().filter(|it| it % 2 == partition);
        assert!(of_it.eq((partition..MESSAGES).step_by(2)));
    }
}

#[tokio::test]
async fn a_partition_moves_only_after_its_items_are_settled_and_committed() {
    let (cluster, events) = (Cluster::any(2), Events::record());
    cluster.put(0..20);
    // Under the older protocol the mock, unlike a broker, refuses commits while a member is joining.
    let kafka = Kafka::builder(&cluster.brokers).set("group.protocol", "consumer");
    let topic = kafka.build().unwrap().topic(&cluster.name);
    let group = topic.group(&cluster.name).handover(Duration::MAX);
    let mut first = Worker::holding(group.clone(), |number, _| number / 2 == 3);
    first.has_written(18).await;
    let mut second = Worker::start(group);
    until(|| events.count("revoking") == 1).await;
    first.release();
    until(|| events.count(": revoked") == 1).await;

    cluster.put(20..22);
    second.has_written(1).await;
    first.has_written(21).await;
    let written = [first.written(), second.written()].concat();
    assert_eq!(sorted(written), Vec::from_iter(0..22));
}

#[tokio::test]
async fn nothing_is_committed_for_a_partition_that_was_revoked() {
    let cluster = Cluster::any(2);
    cluster.put(0..20);
    let hasty = || cluster.group().handover(Duration::ZERO);
    let mut first = Worker::holding(hasty(), |number, _| number / 2 == 3);
    first.has_written(18).await;
    until(|| cluster.committed() == [3, 3]).await;
    let mut second = Worker::holding(hasty(), |number, _| number / 2 == 3);
    second.has_written(6).await;
    let moved = second.written()[0] as usize % 2;

    first.release();
    first.has_written(20).await;
    until(|| cluster.committed()[1 - moved] == 10).await;
    first.stop().await;
    assert_eq!(cluster.committed()[moved], 3);
}

#[tokio::test]
async fn an_item_from_before_a_partition_came_back_settles_nothing() {
    let cluster = Cluster::any(1);
    cluster.put(0..10);
    // Under this strategy a rebalance takes every partition away, even one that comes straight back.
    let eager = |it: Builder| it.set("partition.assignment.strategy", "range");
    let group = cluster.group_with(eager).handover(Duration::ZERO);
    let mut worker = Worker::holding(group, |number, _| number == 3);
    worker.has_written(9).await;
    until(|| cluster.committed() == [3]).await;

    let elsewhere = eager(cluster.builder())
        .build()
        .unwrap()
        .topic(&cluster.create_topic());
    let _other = Worker::start(elsewhere.group(&cluster.name));
    worker.has_written(15).await;
    worker.hold(|number, before| number == 3 && before > 0);
    worker.has_written(16).await;
    let_commits_pass().await;
    assert_eq!(cluster.committed(), [3]);

    worker.release();
    until(|| cluster.committed() == [10]).await;
}

#[tokio::test]
async fn what_waits_in_the_pipeline_is_left_to_a_partitions_next_owner() {
    let (cluster, events) = (Cluster::any(2), Events::record());
    cluster.put(0..10);
    let hasty = || cluster.group().handover(Duration::ZERO);
    let mut first = Worker::of(Pipeline::new(hasty().source()), 1, |_, _| true);
    until(|| first.begun().len() == 1).await;
    let mut second = Worker::holding(hasty(), |_, _| true);
    until(|| events.count(": revoked") == 1 && !second.begun().is_empty()).await;
    let (begun, moved) = (first.begun()[0].0, second.begun()[0].0 % 2);

    first.release();
    until(|| cluster.committed()[1 - moved as usize] == 5).await;
    first.has_written(5).await;
    let expected = (0..10).filter(|it| it % 2 != moved || *it == begun);
    assert_eq!(sorted(first.stop().await), Vec::from_iter(expected));
    assert_eq!(cluster.committed()[moved as usize], 0);
    second.release();
    second.has_written(5).await;
}
