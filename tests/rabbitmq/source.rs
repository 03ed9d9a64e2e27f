//! The source while its connection holds: acknowledgements, prefetch, keys and shutdown.

use std::collections::HashSet;
use std::time::Duration;

use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use lapin::types::AMQPValue;
use steadline::{Pipeline, RunErrorKind, Verdict, aggregate};

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{Broker, id, table, text, unique_name, until};

const KINDS: [&str; 2] = ["classic", "quorum"];

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_queue_is_read_in_order_and_left_empty() {
    let broker = Broker::shared().await;
    for kind in KINDS {
        let (queue, to) = (broker.queue_of(kind).await, Store::new());
        broker.fill(&queue, 0..3000).await;
        let source = broker.mq().queue(&queue).source::<u64>();
        let run = Running::start(Pipeline::new(source).to(store(to.clone())));
        to.until_written(3000).await;

        assert!(run.stop().await.unwrap().stopped());
        assert_eq!(to.written(), upto(3000));
        assert_eq!(broker.numbers(&queue).await, [0; 0]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn no_ack_covers_a_message_that_is_held_and_the_others_flow_past_it() {
    let broker = Broker::shared().await;
    for kind in KINDS {
        let queue = broker.queue_of(kind).await;
        broker.fill(&queue, 0..500).await;
        let to = Store::with(|it| [Treat::Write, Treat::Hold][usize::from(it % 100 == 2)]);
        let source = broker.mq().queue(&queue).prefetch(10).source::<u64>();
        let job = Pipeline::new(source).to(store(to.clone()).concurrency(100));
        let run = Running::with_grace(job, Duration::from_secs(3));
        to.until_written(495).await;

        let error = run.stop().await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::OutOfGrace);
        until(async || broker.ready(&queue).await >= 5).await;
        assert_eq!(broker.numbers(&queue).await, [2, 102, 202, 302, 402]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_the_sink_refuses_is_not_acked() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    broker.fill(&queue, 0..10).await;
    let to = Store::with(|it| [Treat::Write, Treat::Refuse][usize::from(it == 4)]);
    let source = broker.mq().queue(&queue).source::<u64>();
    let run = Running::start(Pipeline::new(source).to(store(to.clone())));

    assert_eq!(run.end().await.unwrap_err().verdict(), Verdict::Permanent);
    assert_eq!(to.written(), upto(4));
    until(async || broker.ready(&queue).await >= 6).await;
    assert_eq!(broker.numbers(&queue).await, [4, 5, 6, 7, 8, 9]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_with_a_part_that_failed_is_not_acked() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    broker.fill(&queue, 0..2).await;
    let to = Store::with(|it| [Treat::Write, Treat::Refuse][usize::from(it == 98)]);
    let documents = Pipeline::new(broker.mq().queue(&queue).source::<u64>());
    let chunks = documents.map(|it| Vec::from_iter(it * 50..it * 50 + 50));

    let run = Running::start(chunks.flatten().to(store(to.clone())));
    run.end().await.unwrap_err();
    until(async || broker.ready(&queue).await >= 1).await;
    assert_eq!(broker.numbers(&queue).await, [1]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dropped_run_acks_nothing_more_and_its_messages_go_back() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    broker.fill(&queue, 0..20).await;
    let run = to.consume(proxy.mq().queue(&queue));
    to.until_called(20).await;

    run.task.abort();
    until(async || broker.counts(&queue).await == (20, 0)).await;
    assert_eq!(proxy.script().acks, []);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn shutdown_writes_and_acks_a_batch_that_is_not_full() {
    let broker = Broker::shared().await;
    let (queue, to) = (broker.queue().await, Store::new());
    broker.fill(&queue, 0..7).await;
    let source = broker.mq().queue(&queue).source::<u64>();
    let mut job = Pipeline::new(source).to(bulk(to.clone()));
    let (monitor, run) = (job.monitor(), Running::start(job));
    until(async || monitor.report().node(&queue).is_some_and(|it| it.read == 7)).await;

    run.stop().await.unwrap();
    assert_eq!(to.written(), upto(7));
    assert_eq!(broker.counts(&queue).await, (0, 0));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_stuck_pipeline_takes_only_its_prefetch() {
    let broker = Broker::shared().await;
    for (limit, taken) in [(Some(7), 7), (None, 256)] {
        let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
        broker.fill(&queue, 0..1000).await;
        let source = broker.mq().queue(&queue);
        let numbers = match limit {
            Some(limit) => Pipeline::new(source.prefetch(limit).source::<u64>()),
            None => Pipeline::new(source.source::<u64>()),
        };
        let run = Running::start(numbers.to(store(to.clone())));
        until(async || broker.ready(&queue).await <= 1000 - taken).await;

        tokio::time::sleep(Duration::from_millis(500)).await;
        assert_eq!(broker.ready(&queue).await, 1000 - taken);
        to.release();
        to.until_written(1000).await;
        run.stop().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_batch_that_holds_a_fixed_prefetch_does_not_wait_out_its_linger() {
    let broker = Broker::shared().await;
    let (queue, to) = (broker.queue().await, Store::new());
    broker.fill(&queue, 0..500).await;
    let source = broker.mq().queue(&queue).prefetch(50).source::<u64>();
    let run = Running::start(Pipeline::new(source).to(bulk(to.clone())));
    to.until_written(500).await;
    run.stop().await.unwrap();
}

#[aggregate(count = 3000)]
fn sum(number: &u64, total: &mut u64) {
    *total += number;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_default_prefetch_grows_to_fill_a_batch_or_a_window() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    for kind in KINDS {
        let queue = broker.queue_of(kind).await;
        let numbers = || Pipeline::new(proxy.mq().queue(&queue).source::<u64>());
        let to = Store::new();
        broker.fill(&queue, 0..6000).await;
        let run = Running::start(numbers().to(bulk(to.clone())));
        to.until_written(6000).await;
        run.stop().await.unwrap();
        assert_eq!(to.written(), upto(6000));

        let to = Store::new();
        broker.fill(&queue, 0..3000).await;
        let totals = numbers().aggregate(|_| (), sum()).map(|(_, total)| total);
        let run = Running::start(totals.to(store(to.clone()).at_least_once()));
        to.until_written(1).await;
        run.stop().await.unwrap();
        assert_eq!(to.written(), [(0..3000).sum::<u64>()]);
        assert_eq!(broker.numbers(&queue).await, [0; 0]);
    }
    assert_eq!(proxy.connections(), 4);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn growing_does_not_delete_a_queue_that_goes_with_its_last_consumer() {
    let (broker, queue, to) = (Broker::shared().await, unique_name(), Store::new());
    let options = QueueDeclareOptions {
        auto_delete: true,
        ..QueueDeclareOptions::durable()
    };
    let declared = (broker.channel).queue_declare((*queue).into(), options, Default::default());
    declared.await.unwrap();
    broker.fill(&queue, 0..3000).await;

    let source = broker.mq().queue(&queue).source::<u64>();
    let run = Running::start(Pipeline::new(source).to(bulk(to.clone())));
    to.until_written(3000).await;
    run.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_key_survives_redelivery_and_is_never_shared_by_different_messages() {
    let broker = Broker::shared().await;
    for kind in KINDS {
        let (queue, none) = (broker.queue_of(kind).await, BasicProperties::default);
        let event = |value| id("a").with_headers(table([("event", value)]));
        let nested = |value| AMQPValue::FieldTable(table([("kind", text(value))]));
        let named = [
            ("1", id("a")),
            ("2", id("a")),
            ("1", id("b")),
            ("1", event(text("paid"))),
            ("1", event(text("refunded"))),
            ("1", event(nested("paid"))),
            ("1", event(nested("refunded"))),
            ("1", id("a").with_type("paid".into())),
            ("1", id("a").with_correlation_id("paid".into())),
            ("1", id("a").with_timestamp(1)),
        ];
        let nameless = [("1", none()), ("1", none()), ("1", id("")), ("1", id(""))];
        broker
            .publish(&queue, named.into_iter().chain(nameless))
            .await;

        let mut runs = Vec::new();
        for _ in 0..2 {
            let to = Store::with(|_| Treat::Hold);
            let run = to.consume(broker.mq().queue(&queue));
            to.until_called(14).await;
            run.task.abort();
            until(async || broker.counts(&queue).await == (14, 0)).await;
            runs.push(Vec::from_iter(to.calls().into_iter().map(|(_, key)| key)));
        }
        assert_eq!(runs[0][..10], runs[1][..10]);
        assert_eq!(
            runs.concat().iter().collect::<HashSet<_>>().len(),
            10 + 4 + 4
        );
    }
}

/// A quorum queue's channel holds acks back while it is busy, and drops them if it is then closed.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_acks_of_a_runs_last_moment_all_take_effect() {
    let broker = Broker::shared().await;
    for kind in KINDS.repeat(3) {
        let (queue, to) = (broker.queue_of(kind).await, Store::with(|_| Treat::Hold));
        broker.fill(&queue, 0..200).await;
        let source = broker.mq().queue(&queue).source::<u64>();
        let run = Running::start(Pipeline::new(source).to(store(to.clone()).concurrency(200)));
        to.until_called(200).await;
        to.treat(|it| [Treat::Write, Treat::Refuse][usize::from(it == 0)]);

        run.end().await.unwrap_err();
        until(async || broker.ready(&queue).await >= 1).await;
        assert_eq!(broker.numbers(&queue).await, [0]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_stream_is_refused_before_anything_is_read() {
    let broker = Broker::shared().await;
    let (queue, to) = (broker.queue_of("stream").await, Store::new());
    broker.fill(&queue, 0..10).await;
    let error = to
        .consume(broker.mq().queue(&queue))
        .end()
        .await
        .unwrap_err();

    assert_eq!((error.verdict(), to.calls().len()), (Verdict::Fatal, 0));
    assert_says(&error, "is a stream");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_window_that_holds_the_whole_prefetch_fails_the_run_and_loses_nothing() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    broker.fill(&queue, 0..20).await;
    let numbers = Pipeline::new(broker.mq().queue(&queue).prefetch(7).source::<u64>());
    let run = Running::start(numbers.aggregate(|_| (), sum()).discard());
    assert_says(&run.end().await.unwrap_err(), "all 7 items");
    until(async || broker.ready(&queue).await == 20).await;
}
