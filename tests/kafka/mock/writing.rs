//! A sink under injected errors.

use std::time::Duration;

use rdkafka::types::RDKafkaApiKey as Api;
use rdkafka::types::RDKafkaRespErr::{self, *};
use steadline::{Backoff, Defaults, Pipeline, RunErrorKind, Verdict};
use steadline_connectors::broker::{Encoder, Message};
use steadline_connectors::kafka::{Builder, Kafka, Resilience, SinkPolicy};

use super::proxy::{Guard, Proxy};
use crate::cluster::{Cluster, sorted, until};
use crate::sink::{Letters, keep};
use crate::worker::{Events, millis};

const REFUSED: RDKafkaRespErr = RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS;
const IN_DOUBT: RDKafkaRespErr = RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT;
const DISCONNECT: RDKafkaRespErr = RD_KAFKA_RESP_ERR__TRANSPORT;

fn writes(builder: Builder, change: impl FnOnce(SinkPolicy) -> SinkPolicy) -> Builder {
    let quick =
        |it: SinkPolicy| change(it.backoff(Backoff::exponential(millis(5)).max(millis(20))));
    builder.resilience(Resilience::default().sink(quick))
}

#[tokio::test]
async fn only_the_producer_retries() {
    for (errors, verdict) in [
        (&[REFUSED, DISCONNECT, IN_DOUBT][..], None),
        (&[REFUSED; 50], Some(Verdict::Exhausted)),
        (&[IN_DOUBT; 50], Some(Verdict::Unknown)),
    ] {
        let cluster = Cluster::mock(1, 1);
        let proxy = Proxy::start(&cluster, Guard::default()).await;
        cluster.faults().request_errors(Api::Produce, errors);
        let kafka = writes(Kafka::builder(&proxy.address()), |it| it.retries(3));
        let sink = kafka.build().unwrap().topic(&cluster.name).sink::<u64>();
        let every_layer = Defaults::new().item_retry(5).node_restart(5).node_retry(5);
        let job = Pipeline::iter([7])
            .to(sink.node_retry(5))
            .defaults(every_layer);
        assert_eq!(job.run().await.err().map(|it| it.verdict()), verdict);

        // The same bytes carry the same producer and sequence number, by which a broker knows a repeat.
        let requests = proxy.requests(Api::Produce);
        assert_eq!(requests.len(), 4);
        assert!(requests.iter().all(|it| *it == requests[0]));
        assert_eq!(proxy.requests(Api::InitProducerId).len(), 1);
        assert_eq!(cluster.numbers().len(), usize::from(verdict.is_none()));
    }
}

#[tokio::test]
async fn a_batch_that_fails_in_part_is_not_written_twice() {
    let cluster = Cluster::mock(2, 2);
    cluster
        .faults()
        .partition_leader(&cluster.name, 0, Some(1))
        .unwrap();
    cluster
        .faults()
        .partition_leader(&cluster.name, 1, None)
        .unwrap();
    let topic = cluster.topic_with(|it| writes(it, |it| it.retry_for(Duration::from_secs(3))));
    let keyed = Encoder::new(|it: &u64| Ok(Message::json(it)?.with_key(it.to_string())));
    let letters = Letters::default();
    let sink = topic.sink_with(keyed).dead_letters(keep(letters.clone()));
    let job = Pipeline::iter(0..40).to(sink.linger(Duration::from_secs(60)));
    job.run().await.unwrap();

    cluster
        .faults()
        .partition_leader(&cluster.name, 1, Some(2))
        .unwrap();
    let (written, letters) = (cluster.numbers(), letters.lock().unwrap());
    assert!(!written.is_empty() && !letters.is_empty());
    assert!(
        letters
            .iter()
            .all(|(_, verdict)| *verdict == Verdict::Unknown)
    );
    let all = written.into_iter().chain(letters.iter().map(|(it, _)| *it));
    assert_eq!(sorted(all.collect()), Vec::from_iter(0..40));
}

#[tokio::test]
async fn a_topic_that_takes_no_writes_does_not_drain_the_input() {
    for (error, kind) in [
        (REFUSED, RunErrorKind::TooManyFailures),
        (
            RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
            RunErrorKind::Failed,
        ),
        (RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, RunErrorKind::Failed),
        (RD_KAFKA_RESP_ERR_INVALID_RECORD, RunErrorKind::Failed),
    ] {
        let cluster = Cluster::mock(1, 1);
        cluster
            .faults()
            .request_errors(Api::Produce, &[error; 5000]);
        let topic = cluster.topic_with(|it| writes(it, |it| it.retry_for(millis(1500))));
        let letters = Letters::default();
        let sink = topic.sink::<u64>().dead_letters(keep(letters.clone()));
        let failure = Pipeline::iter(0..).to(sink).run().await.unwrap_err();
        assert_eq!(failure.kind(), kind, "{failure}");
        let in_doubt = if error == REFUSED { 100 } else { 0 };
        assert_eq!(letters.lock().unwrap().len(), in_doubt, "{failure}");
    }
}

#[tokio::test]
async fn writes_wait_out_an_outage_and_one_too_long_makes_no_letters() {
    for returns in [true, false] {
        let (cluster, events) = (Cluster::mock(1, 1), Events::record());
        let limit = Duration::from_secs(if returns { 60 } else { 4 });
        let topic = cluster.topic_with(|it| writes(it, |it| it.retry_for(limit)));
        let (input, numbers) = futures::channel::mpsc::unbounded();
        let letters = Letters::default();
        let sink = topic.sink::<u64>().dead_letters(keep(letters.clone()));
        let mut job = Pipeline::stream(numbers).to(sink);
        let monitor = job.monitor();
        let run = tokio::spawn(job.run());
        input.unbounded_send(0).unwrap();
        until(|| {
            monitor
                .report()
                .nodes()
                .get(1)
                .is_some_and(|it| it.delivered == 1)
        })
        .await;

        cluster.faults().broker_down(1).unwrap();
        until(|| events.count("out of reach") > 0).await;
        (1..100).for_each(|it| input.unbounded_send(it).unwrap());
        drop(input);
        if returns {
            tokio::time::sleep(millis(500)).await;
            cluster.faults().broker_up(1).unwrap();
            run.await.unwrap().unwrap();
            assert!(cluster.numbers().into_iter().eq(0..100));
        } else {
            assert_eq!(
                run.await.unwrap().unwrap_err().verdict(),
                Verdict::Exhausted
            );
        }
        assert_eq!(*letters.lock().unwrap(), []);
    }
}

#[tokio::test]
async fn a_producer_that_stops_says_why() {
    let cluster = Cluster::mock(1, 1);
    let desynchronised = RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER;
    cluster
        .faults()
        .request_errors(Api::Produce, &[desynchronised]);
    let job = Pipeline::iter(0..10).to(cluster.topic().sink::<u64>());
    let error = job.run().await.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Unknown);
    assert!(
        error.to_string().contains("sequence desynchronization"),
        "{error}"
    );
}
