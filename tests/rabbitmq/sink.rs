//! The sink: confirms, returns, refusals, and what is repeated after a loss.

use std::collections::HashSet;
use std::time::Duration;

use steadline::Verdict::{Exhausted, Fatal, Permanent, Unknown};
use steadline::{BatchSinkNode, Pipeline, RunErrorKind};
use steadline_connectors::broker::{Encoder, Message};
use steadline_connectors::rabbitmq::{Exchange, MessageSink, RabbitMq, Resilience};
use tokio::time::sleep;

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{Broker, control, number, until, uri};

/// Puts the whole input in one batch. Numbers that end in 2 get a key that reaches no queue.
fn routed(exchange: Exchange) -> BatchSinkNode<MessageSink<u64>> {
    let key = |number| if number % 10 == 2 { "bad" } else { "good" };
    let encoder = Encoder::new(move |it: &u64| Ok(Message::json(it)?.with_key(key(*it))));
    exchange.sink_with(encoder).linger(Duration::from_secs(60))
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn messages_arrive_in_order_persistent_and_each_with_an_id() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let sink = broker.mq().queue(&queue).sink::<u64>();
    Pipeline::iter(0..2500).to(sink).run().await.unwrap();

    let messages = broker.take(&queue).await;
    assert!(messages.iter().map(number).eq(0..2500));
    let ids = messages.iter().flat_map(|it| it.properties.message_id());
    assert_eq!(ids.collect::<HashSet<_>>().len(), 2500);
    let properties = &messages[0].properties;
    assert_eq!(*properties.delivery_mode(), Some(2));
    assert_eq!(*properties.content_type(), Some("application/json".into()));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn concurrent_batches_all_arrive() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let sink = broker.mq().queue(&queue).sink::<u64>();
    let job = Pipeline::iter(0..500).to(sink.batch(20).concurrency(3));
    job.run().await.unwrap();
    assert_eq!(sorted(broker.numbers(&queue).await), upto(500));
}

/// The broker confirms an unroutable message at once, ahead of earlier ones that it must store.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn exactly_the_unroutable_messages_of_a_batch_fail() {
    let broker = Broker::shared().await;
    for kind in ["classic", "quorum"] {
        let (queue, letters) = (broker.queue_of(kind).await, Store::new());
        let exchange = broker.mq().exchange(&broker.exchange(&[&queue]).await);
        let sink = routed(exchange).dead_letters(review(letters.clone()));
        Pipeline::iter(0..900).to(sink).run().await.unwrap();

        let (bad, good): (Vec<_>, Vec<_>) = (0..900).partition(|it| it % 10 == 2);
        assert_eq!(broker.numbers(&queue).await, good);
        let bad = Vec::from_iter(bad.into_iter().map(|it| (it, Permanent)));
        assert_eq!(letters.letters(), bad);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_fixed_routing_key_wins_and_a_route_that_no_message_chose_is_no_messages_fault() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let exchange = broker.exchange(&[&queue]).await;
    let send = |key| {
        let sink = routed(broker.mq().exchange(&exchange).routing_key(key));
        Pipeline::iter(0..3).to(sink).run()
    };

    send("good").await.unwrap();
    let keyless = broker.mq().exchange(&exchange).sink::<u64>();
    let keyless = Pipeline::iter(0..3).to(keyless).run();
    for error in [send("other").await, keyless.await].map(Result::unwrap_err) {
        assert_eq!((error.verdict(), error.index()), (Fatal, Some(0)));
        assert_says(&error, "no queue is bound");
    }
    assert_eq!(broker.numbers(&queue).await, upto(3));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn of_a_batch_that_is_cut_short_nothing_in_doubt_is_sent_again() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, letters) = (broker.queue().await, Store::new());
    let exchange = proxy.mq().exchange(&broker.exchange(&[&queue]).await);
    proxy.script().confirm_only = Some(4);
    let sink = routed(exchange).batch(7);
    let job = Pipeline::iter(0..9).to(sink.dead_letters(review(letters.clone())));
    job.run().await.unwrap();

    let failed = [(2, Permanent), (4, Unknown), (5, Unknown), (6, Unknown)];
    assert_eq!(letters.letters(), failed);
    assert_eq!(broker.numbers(&queue).await, [0, 1, 3, 4, 7, 8]);
    assert_eq!(proxy.script().publishes, 5 + 2);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn with_duplicates_allowed_only_the_unconfirmed_are_sent_again_under_the_same_ids() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, letters) = (broker.queue().await, Store::new());
    let exchange = proxy.mq().exchange(&broker.exchange(&[&queue]).await);
    proxy.script().confirm_only = Some(4);
    let sink = routed(exchange.at_least_once()).dead_letters(review(letters.clone()));
    Pipeline::iter(0..7).to(sink).run().await.unwrap();

    assert_eq!(letters.letters(), [(2, Permanent)]);
    let messages = broker.take(&queue).await;
    assert!(messages.iter().map(number).eq([0, 1, 3, 4, 4, 5, 6]));
    assert_eq!(messages[3].properties, messages[4].properties);
    assert_eq!(proxy.script().publishes, 5 + 3);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_confirm_that_times_out_is_unknown() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let queue = broker.queue().await;
    let hasty = Resilience::default().sink(|preset| preset.timeout(Duration::from_secs(3)));
    let mq = proxy.builder(None).resilience(hasty).build().unwrap();
    let (sender, numbers) = feed();
    let mut job = numbers.to(mq.queue(&queue).sink::<u64>());
    let (monitor, run) = (job.monitor(), Running::start(job));
    sender.send(0).unwrap();
    until(async || (monitor.report().node(&queue)).is_some_and(|it| it.delivered == 1)).await;

    proxy.script().silent_up_to = 1;
    sender.send(1).unwrap();
    let error = run.end().await.unwrap_err();
    assert_eq!((error.verdict(), error.index()), (Unknown, Some(1)));
    assert_eq!(proxy.connections(), 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_outage_is_waited_out_and_never_turns_the_input_into_dead_letters() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, letters) = (broker.queue().await, Store::new());
    let few = Resilience::default().sink(|preset| preset.retries(5));
    let mq = proxy.builder(None).resilience(few).build().unwrap();
    let (sender, numbers) = feed();
    let sink = mq.queue(&queue).sink::<u64>();
    let mut job = numbers.to(sink.dead_letters(review(letters.clone())));
    let (monitor, run) = (job.monitor(), Running::start(job));
    let delivered = || monitor.report().node(&queue).map_or(0, |it| it.delivered);
    let send_into_an_outage = async |number| {
        until(async || delivered() == number).await;
        proxy.set_down(true);
        proxy.cut();
        // A loss that the client has not seen yet would leave the message in doubt.
        sleep(Duration::from_secs(1)).await;
        sender.send(number).unwrap();
    };

    sender.send(0).unwrap();
    send_into_an_outage(1).await;
    until(async || proxy.connections() >= 2).await;
    proxy.set_down(false);
    until(async || delivered() == 2).await;
    let connections = proxy.connections();
    send_into_an_outage(2).await;

    assert_eq!(run.end().await.unwrap_err().verdict(), Exhausted);
    assert_eq!(proxy.connections(), connections + 6);
    assert_eq!(letters.letters(), []);
    assert_eq!(broker.numbers(&queue).await, [0, 1]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_full_queue_is_waited_for_and_gets_each_message_once() {
    let broker = Broker::shared().await;
    let queue = broker.short_queue(10).await;
    let sink = broker.mq().queue(&queue).wait_when_full().sink::<u64>();
    let run = Running::start(Pipeline::iter(0..100).to(sink));
    until(async || broker.ready(&queue).await == 10).await;

    let mut taken = Vec::new();
    until(async || {
        taken.extend(broker.numbers(&queue).await);
        taken.len() >= 100
    })
    .await;
    run.end().await.unwrap();
    taken.extend(broker.numbers(&queue).await);
    assert_eq!(sorted(taken), upto(100));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_one_queue_took_and_another_turned_down_is_not_sent_again() {
    let (broker, letters) = (Broker::shared().await, Store::new());
    let (roomy, full) = (broker.queue().await, broker.short_queue(1).await);
    let exchange = broker
        .mq()
        .exchange(&broker.exchange(&[&roomy, &full]).await);
    let sink = routed(exchange).dead_letters(review(letters.clone()));
    Pipeline::iter(0..2).to(sink).run().await.unwrap();

    assert_eq!(letters.letters(), [(1, Unknown)]);
    assert_eq!(broker.numbers(&roomy).await, [0, 1]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_full_queue_behind_an_exchange_does_not_drain_the_input_into_dead_letters() {
    let broker = Broker::shared().await;
    let once = Resilience::default().sink(|preset| preset.retries(1));
    let mq = RabbitMq::builder(&uri().to_string()).resilience(once);
    let mq = mq.build().unwrap();
    for repeats in [false, true] {
        let (full, letters) = (broker.short_queue(1).await, Store::new());
        let exchange = mq.exchange(&broker.exchange(&[&full]).await);
        let exchange = if repeats {
            exchange.at_least_once()
        } else {
            exchange
        };
        let sink = routed(exchange.routing_key("good")).dead_letters(review(letters.clone()));
        let error = Pipeline::iter(0..3000).to(sink).run().await.unwrap_err();

        assert_eq!(error.kind(), RunErrorKind::TooManyFailures);
        assert!(letters.letters().len() <= 100);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_deleted_queue_or_exchange_fails_the_run_and_makes_no_dead_letter() {
    let broker = Broker::shared().await;
    for through_exchange in [false, true] {
        let (queue, letters) = (broker.queue().await, Store::new());
        let exchange = broker.exchange(&[&queue]).await;
        let sink = match through_exchange {
            true => broker.mq().exchange(&exchange).routing_key("good").sink(),
            false => broker.mq().queue(&queue).sink::<u64>(),
        };
        let (sender, numbers) = feed();
        let run = Running::start(numbers.to(sink.dead_letters(review(letters.clone()))));
        sender.send(0).unwrap();
        until(async || broker.ready(&queue).await == 1).await;

        let deleted = (broker.channel).exchange_delete(exchange.into(), Default::default());
        deleted.await.unwrap();
        if !through_exchange {
            broker.delete(&queue).await;
        }
        sender.send(1).unwrap();
        assert_eq!(run.end().await.unwrap_err().verdict(), Fatal);
        assert_eq!(letters.letters(), []);
    }
}

/// The broker of the tests takes at most 512 KiB.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_cannot_be_sent_costs_only_itself() {
    let broker = Broker::shared().await;
    let encoder = Encoder::new(|&number: &u64| {
        let message = Message::json(&number)?;
        let padded = |size| Message::new(number.to_string() + &" ".repeat(size));
        Ok(match number {
            1 => padded(2 << 20),
            2 => padded(400 << 10),
            3 => message.with_id("i".repeat(256)),
            4 => message.with_header("big", vec![0; 200 << 10]),
            5 => message.with_header("CC", "other"),
            6 => message.with_header("a\0b", "c"),
            7 => return Err(std::io::Error::from(std::io::ErrorKind::InvalidData).into()),
            10 => padded(600 << 10),
            _ => message,
        })
    });
    let (queue, letters) = (broker.queue().await, Store::new());
    let whole = Duration::from_secs(60);
    let sink = broker
        .mq()
        .queue(&queue)
        .sink_with(encoder.clone())
        .linger(whole);
    let job = Pipeline::iter(0..9).to(sink.dead_letters(review(letters.clone())));
    job.run().await.unwrap();
    assert_eq!(broker.numbers(&queue).await, [0, 2, 8]);
    // This one is not large enough to go alone at first.
    let again = broker.mq().queue(&queue).at_least_once();
    let sink = again.sink_with(encoder).linger(whole);
    let job = Pipeline::iter(10..13).to(sink.dead_letters(review(letters.clone())));
    job.run().await.unwrap();
    assert_eq!(broker.numbers(&queue).await, [11, 12]);
    let failed = [1, 3, 4, 5, 6, 7, 10].map(|it| (it, Permanent));
    assert_eq!(letters.letters(), failed);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_broker_that_is_short_of_memory_delays_the_sink_and_not_the_source() {
    let (broker, proxy) = (Broker::alone().await, Proxy::new().await);
    let (queue, other, to) = (broker.queue().await, broker.queue().await, Store::new());
    broker.fill(&other, 0..1000).await;
    let mq = proxy.builder(Some(2)).build().unwrap();
    control(&["set_vm_memory_high_watermark", "absolute", "1"]).await;
    let blocked = Running::start(Pipeline::iter(0..100).to(mq.queue(&queue).sink::<u64>()));
    let reading = to.consume(mq.queue(&other));
    to.until_written(1000).await;
    sleep(Duration::from_secs(6)).await;

    let was_waiting = !blocked.task.is_finished();
    control(&["set_vm_memory_high_watermark", "0.4"]).await;
    blocked.end().await.unwrap();
    reading.stop().await.unwrap();
    assert!(was_waiting);
    assert_eq!(broker.numbers(&queue).await, upto(100));
    // The source gives up the one on which it has asked for its rights.
    assert_eq!(proxy.connections(), 3);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_nobody_listens_for_can_be_allowed() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let exchange = broker.mq().exchange(&broker.exchange(&[&queue]).await);
    let job = Pipeline::iter(0..4).to(routed(exchange.allow_unrouted()));
    job.run().await.unwrap();
    assert_eq!(broker.numbers(&queue).await, [0, 1, 3]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_nan_fails_its_item_and_is_written_as_text_in_its_dead_letter() {
    let broker = Broker::shared().await;
    let (queue, bad, mq) = (broker.queue().await, broker.queue().await, broker.mq());
    let letters = mq.queue(&bad).sink_with(Encoder::<f64>::json().letters());
    let sink = mq.queue(&queue).sink::<f64>().dead_letters(letters);
    Pipeline::iter([1.5, f64::NAN])
        .to(sink)
        .run()
        .await
        .unwrap();

    assert!(
        broker
            .take(&queue)
            .await
            .iter()
            .map(|it| &it.data)
            .eq([b"1.5"])
    );
    assert!(
        broker
            .take(&bad)
            .await
            .iter()
            .map(|it| &it.data)
            .eq([b"\"NaN\""])
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_batch_of_large_messages_is_full_long_before_it_has_a_thousand() {
    let broker = Broker::shared().await;
    let (queue, (sender, numbers)) = (broker.queue().await, feed());
    let large = Encoder::new(|_: &u64| Ok(Message::new(vec![0; 256 << 10])));
    let sink = broker.mq().queue(&queue).sink_with(large);
    let run = Running::start(numbers.to(sink.linger(Duration::from_secs(3600))));
    (0..50).for_each(|it| sender.send(it).unwrap());

    until(async || broker.ready(&queue).await >= 32).await;
    run.stop().await.unwrap();
}
