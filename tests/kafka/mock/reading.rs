//! A source under injected errors.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::mocking::MockCoordinator;
use rdkafka::types::RDKafkaApiKey as Api;
use rdkafka::types::RDKafkaRespErr::*;
use steadline::{Backoff, Pipeline, RunErrorKind, Verdict, transform};
use steadline_connectors::broker::{Decoder, Message};
use steadline_connectors::kafka::{Builder, Resilience};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::proxy::{read_frame, write_frame};
use crate::cluster::{Cluster, open_once, sorted, until};
use crate::worker::{Events, Worker, millis};

#[transform(concurrency = 16, ordered = false)]
async fn dawdle(number: u64) -> u64 {
    sleep(millis(number * 7 % 40)).await;
    number
}

#[tokio::test]
async fn two_consumers_with_rebalances_and_errors_lose_nothing() {
    const MESSAGES: u64 = 30_000;
    let (cluster, events) = (Cluster::mock(3, 6), Events::record());
    cluster.put(0..MESSAGES);
    let faults = cluster.faults();
    let disconnect = RD_KAFKA_RESP_ERR__TRANSPORT;
    let not_leader = RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
    let not_coordinator = RD_KAFKA_RESP_ERR_NOT_COORDINATOR;
    let inject = || {
        faults.request_errors(
            Api::Fetch,
            &[disconnect, not_leader, RD_KAFKA_RESP_ERR_UNKNOWN],
        );
        faults.request_errors(Api::OffsetFetch, &[disconnect, RD_KAFKA_RESP_ERR_UNKNOWN]);
        let stale = RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
        faults.request_errors(Api::OffsetCommit, &[stale, not_coordinator, disconnect]);
    };
    let start = || {
        let source = cluster.group().handover(millis(20)).source::<u64>();
        Worker::of(Pipeline::new(source).then(dawdle()), 4, |_, _| false)
    };

    inject();
    let mut first = start();
    first.has_written(1000).await;
    let mut second = start();
    second.has_written(1000).await;

    // One consumer is put out of the group, a broker restarts, and leaders move.
    inject();
    faults.request_errors(Api::Heartbeat, &[RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID]);
    faults.broker_down(2).unwrap();
    (0..6).for_each(|it| {
        faults
            .partition_leader(&cluster.name, it, Some(1 + it % 2 * 2))
            .unwrap()
    });
    sleep(millis(1000)).await;
    faults.broker_up(2).unwrap();
    until(|| events.count(": revoked") >= 2).await;

    // The first dies with items in flight, and the second is left with the rest.
    first.has_written(first.written().len() + 500).await;
    first.hold(|_, _| true);
    sleep(millis(1500)).await;
    let of_first = first.written();
    assert!(first.begun().len() > of_first.len());
    first.abort().await;
    let distinct = |second: Vec<u64>| BTreeSet::from_iter([&of_first[..], &second].concat());
    until(|| distinct(second.written()).len() == MESSAGES as usize).await;
    until(|| cluster.committed() == [MESSAGES as i64 / 6; 6]).await;
    assert!(distinct(second.stop().await).into_iter().eq(0..MESSAGES));
    assert!(events.count("a commit failed") > 0);
}

#[tokio::test]
async fn the_last_commit_outlasts_errors_and_one_that_cannot_land_is_reported() {
    let passing = RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
    for (errors, lands) in [(4, true), (1000, false)] {
        let cluster = Cluster::mock(1, 1);
        cluster.put(0..10);
        cluster
            .faults()
            .request_errors(Api::OffsetCommit, &vec![passing; errors]);
        let mut worker = Worker::start(cluster.group());
        worker.has_written(10).await;
        if lands {
            worker.stop().await;
        } else {
            worker.signal();
            let error = worker.failure().await;
            assert_eq!(
                (error.kind(), error.verdict()),
                (RunErrorKind::Close, Verdict::Exhausted)
            );
        }
        assert_eq!(cluster.committed(), [if lands { 10 } else { 0 }]);
    }
}

#[tokio::test]
async fn a_last_commit_that_a_rebalance_overtakes_is_reported() {
    let cluster = Cluster::mock(1, 1);
    cluster.put(0..10);
    let (faults, rebalancing) = (cluster.faults(), RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS);
    faults.request_errors(Api::OffsetCommit, &[rebalancing; 1000]);
    let mut worker = Worker::start(cluster.group());
    worker.has_written(10).await;
    worker.signal();
    sleep(millis(1500)).await;
    faults.request_errors(Api::Heartbeat, &[RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID]);

    let error = worker.failure().await;
    assert_eq!(
        (error.kind(), error.verdict()),
        (RunErrorKind::Close, Verdict::Exhausted)
    );
    assert_eq!(cluster.committed(), [0]);
}

#[tokio::test]
async fn each_outage_has_the_whole_allowance_and_one_too_long_fails_the_run() {
    let cluster = Cluster::mock(1, 1);
    let reads = |it: steadline_connectors::kafka::SourcePolicy| {
        it.retry_for(Duration::from_secs(5))
            .backoff(Backoff::exponential(millis(10)).max(millis(100)))
    };
    let group = cluster.group_with(|it| it.resilience(Resilience::default().source(reads)));
    let mut worker = Worker::start(group);
    for number in 0..3 {
        cluster.put([number]);
        worker.has_written(number as usize + 1).await;
        until(|| cluster.committed() == [number as i64 + 1]).await;
        cluster.faults().broker_down(1).unwrap();
        sleep(millis(2500)).await;
        cluster.faults().broker_up(1).unwrap();
    }
    cluster.put([3]);
    worker.has_written(4).await;
    until(|| cluster.committed() == [4]).await;

    cluster.faults().broker_down(1).unwrap();
    let error = worker.failure().await;
    assert_eq!(error.verdict(), Verdict::Exhausted);
    assert!(error.to_string().contains("out of reach for 5s"), "{error}");
    assert_eq!(worker.written(), [0, 1, 2, 3]);
}

#[tokio::test]
async fn dropping_a_run_does_not_wait_for_a_cluster_that_is_down() {
    let cluster = Cluster::mock(1, 1);
    cluster.put(0..10);
    let mut worker = Worker::holding(cluster.group(), |number, _| number == 5);
    worker.has_written(9).await;
    cluster.faults().broker_down(1).unwrap();
    worker.release();
    worker.has_written(10).await;
    worker.abort().await;

    // Had the drop waited on this thread, the last commit would have run out of time by now.
    cluster.faults().broker_up(1).unwrap();
    until(|| cluster.committed() == [10]).await;
}

#[tokio::test]
async fn a_cluster_that_will_not_serve_a_source_fails_the_run() {
    type Fault = fn(&Cluster);
    let faults: [(Fault, _, _); 4] = [
        (
            |it| it.faults().broker_down(1).unwrap(),
            Verdict::Exhausted,
            "Connection refused",
        ),
        (
            |it| {
                it.faults()
                    .topic_error(&it.name, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
                    .unwrap()
            },
            Verdict::Fatal,
            "does not exist",
        ),
        (
            |it| {
                it.faults().request_errors(
                    Api::JoinGroup,
                    &[RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED; 9],
                )
            },
            Verdict::Fatal,
            "lacks a right",
        ),
        (
            |it| {
                it.faults().request_errors(
                    Api::OffsetCommit,
                    &[RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED; 9],
                )
            },
            Verdict::Fatal,
            "lacks a right",
        ),
    ];
    for (fault, verdict, words) in faults {
        let cluster = Cluster::mock(1, 1);
        cluster.put([1]);
        fault(&cluster);
        let group = cluster.group_with(|it| open_once(it, millis(2000)));
        let error = Worker::start(group).failure().await;
        assert_eq!(error.verdict(), verdict, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn retention_that_overtakes_the_group_fails_the_run() {
    let cluster = Cluster::mock(1, 1);
    cluster.commit(1);
    // The mock keeps 5 MB of a partition.
    let noise = || {
        std::iter::repeat_with(|| fastrand::u8(..))
            .take(900_000)
            .collect()
    };
    cluster.put_bodies((0..9).map(|_| (0, noise())));
    let error = Worker::start(cluster.group()).failure().await;
    assert!(
        error.to_string().contains("deleted before they were read"),
        "{error}"
    );
    assert_eq!(cluster.committed(), [1]);
}

/// SinkPolicy the number 2 as no client would: with a wrong checksum, and a header whose name is not text.
async fn put_malformed(cluster: &Cluster) {
    let record = [0, 0, 0, 1, 2, b'2', 2, 2, 0xff, 0];
    let header = [
        &[0; 4][..],
        &[2],
        &[0; 4 + 2 + 4 + 16],
        &[0xff; 8 + 2 + 4],
        &[0, 0, 0, 1],
    ];
    let batch = [&header.concat()[..], &[2 * record.len() as u8], &record].concat();
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let produce = [
        // Version 3, with no client id or transaction, one acknowledgement and one topic.
        &[
            0, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0xff, 0xff, 0, 1, 0, 0, 9, 0, 0, 0, 0, 1,
        ][..],
        &sized(cluster.name.as_bytes())[2..],
        &[0, 0, 0, 1, 0, 0, 0, 0],
        &sized(&[&[0; 8][..], &sized(&batch)].concat()),
    ];
    let mut broker = TcpStream::connect(&cluster.brokers).await.unwrap();
    write_frame(&mut broker, &produce.concat()).await.unwrap();
    read_frame(&mut broker).await.unwrap();
}

#[tokio::test]
async fn a_corrupt_batch_is_not_passed_over_and_no_message_is_passed_on_without_a_header() {
    let cluster = Cluster::mock(1, 1);
    cluster.put(0..2);
    put_malformed(&cluster).await;
    cluster.put(3..5);
    let error = Worker::start(cluster.group()).failure().await;
    assert!(error.to_string().contains("cannot be read"), "{error}");
    assert_eq!(cluster.committed(), [2]);

    let unchecked = || cluster.group_with(|it: Builder| it.set("check.crcs", "false"));
    let mut whole = Worker::decoding(unchecked(), Decoder::new(|it: &Message| it.parse()));
    let error = whole.failure().await.to_string();
    assert!(error.contains("offset 2 of partition 0"), "{error}");

    let mut worker = Worker::start(unchecked());
    worker.has_written(3).await;
    assert_eq!(sorted(worker.stop().await), [2, 3, 4]);
}

#[tokio::test]
async fn a_source_that_cannot_reach_a_leader_or_its_coordinator_says_so_and_fails() {
    type Fault = fn(&Cluster);
    let faults: [(Fault, _); 3] = [
        (
            |it| it.faults().partition_leader(&it.name, 1, None).unwrap(),
            "leader",
        ),
        (|it| it.faults().broker_down(2).unwrap(), "leader"),
        (|it| it.faults().broker_down(3).unwrap(), "coordinator"),
    ];
    for (fault, words) in faults {
        let (cluster, events) = (Cluster::mock(3, 2), Events::record());
        let faults = cluster.faults();
        // The mock crashes on a later version's fetch from a partition that has no leader.
        faults.apiversion(Api::Fetch, Some(0), Some(11)).unwrap();
        for partition in 0..2 {
            (faults.partition_leader(&cluster.name, partition, Some(partition + 1))).unwrap();
        }
        (faults.coordinator(MockCoordinator::Group(cluster.name.clone()), 3)).unwrap();
        cluster.put(0..2);
        let hasty = Resilience::default().source(|it| it.retry_for(Duration::from_secs(4)));
        let mut worker = Worker::start(cluster.group_with(|it| it.resilience(hasty)));
        until(|| cluster.committed() == [1, 1]).await;

        fault(&cluster);
        let error = worker.failure().await;
        assert_eq!(error.verdict(), Verdict::Exhausted);
        assert!(error.to_string().contains(words), "{error}");
        assert!(events.count("is out of reach") > 0);
    }
}

#[tokio::test]
async fn a_cluster_that_is_away_at_the_start_is_waited_for() {
    let cluster = Cluster::mock(1, 1);
    cluster.faults().broker_down(1).unwrap();
    let topic = cluster.topic_with(|it| it.connect_timeout(millis(500)));
    let mut worker = Worker::start(topic.clone().group(&cluster.name));
    let writing = tokio::spawn(Pipeline::iter([7]).to(topic.sink::<u64>()).run());
    sleep(millis(2500)).await;
    cluster.faults().broker_up(1).unwrap();

    writing.await.unwrap().unwrap();
    worker.has_written(1).await;
    assert_eq!(worker.stop().await, [7]);
}
