//! The source when its consumer, its channel, its connection or its broker is lost.

use std::time::Duration;

use lapin::BasicProperties;
use lapin::options::BasicRejectOptions;
use steadline::{Backoff, Jitter, Pipeline, Verdict};
use steadline_connectors::rabbitmq::{Error, RabbitMq, Resilience};
use tokio::time::sleep;

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{Broker, control, id, table, text, until};

fn with_retries(proxy: &Proxy, retries: u32) -> RabbitMq {
    let backoff = Backoff::constant(Duration::from_millis(20));
    let resilience = Resilience::default().source(|preset| {
        preset
            .retries(retries)
            .backoff(backoff)
            .jitter(Jitter::None)
    });
    proxy.builder(None).resilience(resilience).build().unwrap()
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_tag_from_a_lost_channel_is_never_acked_on_the_next() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    let nameless = |number: u64| [(number.to_string(), BasicProperties::default())];
    broker.publish(&queue, nameless(1)).await;
    let run = to.consume(proxy.mq().queue(&queue));
    to.until_called(1).await;

    // Message 1 goes to someone else, so that on the next channel its tag is message 2's.
    proxy.set_down(true);
    proxy.cut();
    until(async || broker.numbers(&queue).await == [1]).await;
    broker.publish(&queue, nameless(2)).await;
    proxy.set_down(false);
    to.until_called(2).await;
    to.treat(|it| [Treat::Hold, Treat::Write][usize::from(it == 1)]);
    to.until_written(1).await;
    sleep(Duration::from_millis(300)).await;

    run.task.abort();
    until(async || broker.counts(&queue).await.1 == 0).await;
    assert_eq!(proxy.script().acks, []);
    until(async || broker.numbers(&queue).await == [2]).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_is_still_held_or_was_finished_meanwhile_does_not_go_through_again() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    for kind in ["classic", "quorum"] {
        let (queue, to) = (broker.queue_of(kind).await, Store::with(|_| Treat::Hold));
        broker.fill(&queue, 0..20).await;
        let run = to.consume(proxy.mq().queue(&queue));
        to.until_called(20).await;
        let reconnect = async |meanwhile: fn(u64) -> Treat, marker| {
            let connections = proxy.connections();
            proxy.set_down(true);
            proxy.cut();
            until(async || proxy.connections() > connections).await;
            until(async || broker.counts(&queue).await.1 == 0).await;
            to.treat(meanwhile);
            broker.fill(&queue, [marker]).await;
            proxy.set_down(false);
            to.until_called(marker as usize + 1).await;
        };

        reconnect(|_| Treat::Hold, 20).await;
        reconnect(|it| [Treat::Write, Treat::Hold][it as usize % 2], 21).await;
        to.release();
        to.until_written(22).await;
        run.stop().await.unwrap();

        assert_eq!(sorted(to.written()), upto(22));
        assert_eq!(broker.numbers(&queue).await, [0; 0]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_whose_channel_is_lost_is_not_started() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    broker.fill(&queue, 0..5).await;
    let source = proxy.mq().queue(&queue).source::<u64>();
    let mut job = Pipeline::new(source).to(store(to.clone()));
    let (monitor, run) = (job.monitor(), Running::start(job));
    until(async || monitor.report().node(&queue).is_some_and(|it| it.read == 5)).await;
    to.until_called(1).await;

    proxy.set_down(true);
    proxy.cut();
    until(async || proxy.connections() > 1 && broker.ready(&queue).await == 5).await;
    assert_eq!(broker.numbers(&queue).await, upto(5));
    broker.fill(&queue, [5]).await;
    to.release();
    proxy.set_down(false);
    to.until_written(2).await;
    run.stop().await.unwrap();
    assert_eq!(to.written(), [0, 5]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_differs_only_in_a_header_is_not_taken_for_one_that_was_finished() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    let event = |name| {
        [(
            "1",
            id("order").with_headers(table([("event", text(name))])),
        )]
    };
    broker.publish(&queue, event("paid")).await;
    let run = to.consume(proxy.mq().queue(&queue));
    to.until_called(1).await;

    // Another consumer takes the first for good, and gives the second back.
    proxy.set_down(true);
    proxy.cut();
    until(async || broker.numbers(&queue).await == [1]).await;
    to.release();
    to.until_written(1).await;
    broker.publish(&queue, event("refunded")).await;
    let got = broker
        .channel
        .basic_get((*queue).into(), Default::default());
    let second = got.await.unwrap().unwrap();
    second
        .reject(BasicRejectOptions { requeue: true })
        .await
        .unwrap();
    until(async || broker.ready(&queue).await == 1).await;
    broker.fill(&queue, [2]).await;
    proxy.set_down(false);

    until(async || to.written().contains(&2)).await;
    run.stop().await.unwrap();
    assert_eq!(sorted(to.written()), [1, 1, 2]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn each_outage_has_a_fresh_allowance_and_one_that_outlasts_it_fails_the_run() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::new());
    let run = to.consume(with_retries(&proxy, 2).queue(&queue));
    for number in 0..6 {
        broker.fill(&queue, [number]).await;
        until(async || to.written().contains(&number)).await;
        proxy.set_down(number == 5);
        proxy.cut();
        until(async || proxy.connections() > number as usize + 1).await;
        until(async || number == 5 || broker.counts(&queue).await.1 == 1).await;
    }

    assert_eq!(run.end().await.unwrap_err().verdict(), Verdict::Exhausted);
    assert_eq!(proxy.connections(), 6 + 2);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_connection_that_is_lost_as_soon_as_it_is_made_earns_no_fresh_allowance() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::new());
    let run = to.consume(with_retries(&proxy, 4).queue(&queue));
    until(async || {
        if broker.counts(&queue).await.1 == 1 {
            proxy.cut();
        }
        run.task.is_finished()
    })
    .await;

    assert_eq!(run.end().await.unwrap_err().verdict(), Verdict::Exhausted);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn heartbeats_go_on_while_the_pipeline_is_paused_and_find_a_dead_connection() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    broker.fill(&queue, 0..300).await;
    let mq = proxy.builder(Some(2)).build().unwrap();
    let source = mq.queue(&queue).source::<u64>();
    let run = Running::start(Pipeline::new(source).to(store(to.clone())));
    to.until_called(1).await;

    // The broker gives up on a client after three silent intervals at most.
    sleep(Duration::from_secs(8)).await;
    to.release();
    to.until_written(300).await;
    until(async || proxy.script().acks.last() == Some(&(1, 300))).await;
    assert_eq!(proxy.connections(), 1);

    proxy.script().silent_up_to = 1;
    broker.fill(&queue, [300]).await;
    to.until_written(301).await;
    run.stop().await.unwrap();
    assert_eq!(to.written(), upto(301));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_deleted_queue_fails_the_run() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let run = Store::new().consume(broker.mq().queue(&queue));
    until(async || broker.counts(&queue).await.1 == 1).await;
    broker.delete(&queue).await;

    let error = run.end().await.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Fatal);
    assert_eq!(
        error.downcast_ref::<Error>().unwrap().reply_code(),
        Some(404)
    );
    assert_says(&error, "no queue");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_consumer_that_the_broker_cancels_subscribes_again() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, to) = (broker.queue().await, Store::new());
    let run = to.consume(proxy.mq().queue(&queue));
    until(async || broker.counts(&queue).await.1 == 1).await;

    proxy.set_down(true);
    broker.delete(&queue).await;
    broker.mq().declare_queue(&queue).await.unwrap();
    proxy.set_down(false);
    broker.fill(&queue, [7]).await;
    to.until_written(1).await;
    run.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_outlasts_the_consumer_timeout_is_still_written_once() {
    let (broker, proxy) = (Broker::alone().await, Proxy::new().await);
    let set = |millis| format!("application:set_env(rabbit, consumer_timeout, {millis}).");
    let (queue, to) = (broker.queue().await, Store::with(|_| Treat::Hold));
    broker.fill(&queue, 0..3).await;
    control(&["eval", &set(1000)]).await;
    let run = to.consume(proxy.mq().queue(&queue));
    until(async || proxy.connections() >= 3).await;
    control(&["eval", &set(1_800_000)]).await;

    to.release();
    broker.fill(&queue, [3]).await;
    to.until_written(4).await;
    until(async || broker.total(&queue).await == 0).await;
    run.stop().await.unwrap();
    assert_eq!(sorted(to.written()), upto(4));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_relay_between_queues_loses_nothing_when_the_broker_is_killed() {
    let mut broker = Broker::alone().await;
    let (from, to) = (broker.queue().await, broker.queue_of("quorum").await);
    broker.fill(&from, 0..5000).await;
    let mq = broker.mq();
    let sink = mq.queue(&to).at_least_once().sink::<u64>();
    let sink = sink.batch(50).rate_limit(steadline::Rate::per_second(20));
    let mut job = Pipeline::new(mq.queue(&from).source::<u64>()).to(sink);
    let (monitor, limits, run) = (job.monitor(), job.control(), Running::start(job));
    let delivered = || monitor.report().node(&to).map_or(0, |it| it.delivered);
    // The broker saves a new quorum queue's name after half a second, and loses it if killed sooner.
    until(async || delivered() >= 2500).await;

    // However long the kill takes, it finds the job at work.
    limits
        .rate_limit(&to, steadline::Rate::per_second(1))
        .unwrap();
    control(&["stop", "KILL"]).await;
    assert!(delivered() < 5000);
    limits.rate_limit(&to, None).unwrap();
    broker.start_again().await;
    until(async || delivered() >= 5000 && broker.total(&from).await == 0).await;
    run.stop().await.unwrap();

    // A message that came twice has the same id both times, so its consumer can tell.
    let copies = Store::new();
    let (run, count) = (copies.consume(mq.queue(&to)), delivered());
    copies.until_written(count as usize).await;
    until(async || broker.total(&to).await == 0).await;
    run.stop().await.unwrap();
    let mut calls = copies.calls();
    calls.sort_unstable();
    calls.dedup();
    assert!(calls.iter().map(|(number, _)| *number).eq(0..5000));
}
