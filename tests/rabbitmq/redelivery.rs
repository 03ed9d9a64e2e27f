//! Quorum queues, which drop a message that has been returned 20 times, under runs that keep failing.

use std::io;
use std::sync::{Arc, Mutex};

use lapin::types::AMQPValue;
use lapin::uri::AMQPUri;
use steadline::{DeadLetter, Job, OnItemFailure, Pipeline, sink};
use steadline_connectors::broker::{Decoder, Message};
use steadline_connectors::rabbitmq::RabbitMq;

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{Broker, control, id, table, text, unique_name, until};

const RESTARTS: usize = 25;

type Letters = Arc<Mutex<Vec<DeadLetter<Message>>>>;

#[sink]
fn keep(letter: DeadLetter<Message>, letters: &Letters) {
    letters.lock().unwrap().push(letter);
}

/// A batch fails as a whole, so nothing in the run shows which of its messages is at fault.
#[sink(batch = 100, linger = "5ms")]
fn all_or_none(numbers: &[u64], written: &Arc<Mutex<Vec<u64>>>) -> io::Result<()> {
    if numbers.contains(&7) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    written.lock().unwrap().extend(numbers);
    Ok(())
}

/// Starts `job` again each time that it fails, until `is_done`. Returns the errors.
async fn supervise(job: impl Fn() -> Job, is_done: impl Fn(usize) -> bool) -> Vec<String> {
    let mut errors = Vec::new();
    while !is_done(errors.len()) {
        assert!(errors.len() <= RESTARTS, "{errors:?}");
        let run = Running::start(job());
        until(async || run.task.is_finished() || is_done(errors.len())).await;
        errors.extend(run.stop().await.err().map(|it| it.to_string()));
    }
    errors
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_sink_that_keeps_failing_costs_no_message_and_makes_no_dead_letter() {
    let broker = Broker::shared().await;
    // The service comes back on each side of the point at which a message is suspected most.
    // A message that is alone, in its queue or in the prefetch, has no other to be compared with.
    for (restarts, count, prefetch) in [
        (9, 50, 256),
        (10, 50, 256),
        (21, 50, 256),
        (10, 1, 256),
        (10, 1, 1),
        (21, 2, 1),
    ] {
        let (queue, letters) = (broker.queue_of("quorum").await, Letters::default());
        broker.fill(&queue, 0..count).await;
        let to = Store::with(|_| Treat::Refuse);
        let job = || {
            let source = broker.mq().queue(&queue).prefetch(prefetch).source::<u64>();
            Pipeline::new(source.dead_letters(keep(letters.clone()))).to(store(to.clone()))
        };
        supervise(job, |failures| failures == restarts).await;

        to.release();
        let is_done = |_| to.written().len() + letters.lock().unwrap().len() >= count as usize;
        assert_eq!(supervise(job, is_done).await, [""; 0]);
        assert_eq!(sorted(to.written()), upto(count));
        assert_eq!(letters.lock().unwrap().len(), 0);
        assert_eq!(broker.numbers(&queue).await, [0; 0]);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_poison_message_alone_is_set_aside_after_ten_deliveries() {
    let broker = Broker::shared().await;
    for (numbers, prefetch) in [(0..100, 256), (5..10, 1)] {
        let (queue, letters) = (broker.queue_of("quorum").await, Letters::default());
        let written = Arc::<Mutex<Vec<u64>>>::default();
        broker.fill(&queue, numbers.clone()).await;
        let job = || {
            let source = broker.mq().queue(&queue).prefetch(prefetch).source::<u64>();
            let source = source.dead_letters(keep(letters.clone()));
            Pipeline::new(source).to(all_or_none(written.clone()))
        };
        let good = Vec::from_iter(numbers.filter(|&it| it != 7));
        let is_done =
            |_| written.lock().unwrap().len() >= good.len() && !letters.lock().unwrap().is_empty();

        assert_eq!(supervise(job, is_done).await.len(), 10);
        assert_eq!(sorted(written.lock().unwrap().clone()), good);
        assert_eq!(broker.numbers(&queue).await, [0; 0]);
        let letters = letters.lock().unwrap();
        assert!(letters.iter().map(|it| &it.item.body).eq([b"7"]));
        assert_says(&letters[0].error, "delivered too often");
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn with_nowhere_to_put_it_a_malformed_message_stays_and_takes_no_others_with_it() {
    let broker = Broker::shared().await;
    let (queue, to) = (broker.queue_of("quorum").await, Store::new());
    broker.publish(&queue, [("{}", id("bad"))]).await;
    broker.fill(&queue, 0..50).await;
    let job = || Pipeline::new(broker.mq().queue(&queue).source::<u64>()).to(store(to.clone()));
    supervise(job, |failures| failures == RESTARTS).await;

    until(async || broker.ready(&queue).await as usize + to.written().len() >= 51).await;
    let left = broker.take(&queue).await;
    assert_eq!(left.iter().filter(|it| it.data == b"{}").count(), 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_was_put_back_keeps_its_key_and_reaches_no_other_queue() {
    let broker = Broker::shared().await;
    let other = broker.queue().await;
    let copy_to = AMQPValue::FieldArray(vec![text(&other)].into());
    let plain = id("a").with_user_id("tester".into());
    for properties in [plain.clone().with_headers(table([("CC", copy_to)])), plain] {
        let queue = broker.queue_of("quorum").await;
        let exchange = broker.exchange(&[&queue]).await;
        let (to, key, options) = (exchange.into(), "good".into(), Default::default());
        let sent = (broker.channel).basic_publish(to, key, options, b"1", properties);
        assert!(sent.await.unwrap().await.unwrap().is_ack());

        let to = Store::with(|_| Treat::Refuse);
        let job = || {
            let by_key = Decoder::new(|it| Ok(u64::from(it.key.as_deref() == Some(b"good"))));
            Pipeline::new(broker.mq().queue(&queue).source_with(by_key)).to(store(to.clone()))
        };
        supervise(job, |failures| failures == RESTARTS).await;

        let mut calls = to.calls();
        calls.dedup();
        assert!(matches!(calls[..], [(1, _)]), "{calls:?}");
        until(async || broker.ready(&queue).await >= 1).await;
        assert_eq!(broker.numbers(&queue).await, [1]);
        assert_eq!(broker.ready(&other).await, 0);
    }
}

/// A run that is dropped is all that the broker sees of a process that is killed.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_kills_its_worker_is_set_aside_after_max_deliveries() {
    let broker = Broker::shared().await;
    let (queue, letters) = (broker.queue_of("quorum").await, Letters::default());
    broker.fill(&queue, 0..20).await;
    let to = Store::with(|it| [Treat::Write, Treat::Hold][usize::from(it == 7)]);
    let start = || {
        let source = broker.mq().queue(&queue).max_deliveries(4).source::<u64>();
        let source = source.dead_letters(keep(letters.clone()));
        Running::start(Pipeline::new(source).to(store(to.clone())))
    };
    let tries = || to.calls().iter().filter(|(it, _)| *it == 7).count();
    for delivery in 1..=4 {
        let run = start();
        until(async || tries() == delivery).await;
        run.task.abort();
        until(async || broker.counts(&queue).await.1 == 0).await;
    }
    let run = start();
    until(async || !letters.lock().unwrap().is_empty()).await;
    until(async || (0..20).all(|it| it == 7 || to.written().contains(&it))).await;
    run.stop().await.unwrap();

    assert_eq!(tries(), 4);
    assert!(
        letters
            .lock()
            .unwrap()
            .iter()
            .map(|it| &it.item.body)
            .eq([b"7"])
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_user_who_could_not_put_a_message_back_is_refused_a_quorum_queue() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (mut uri, user): (AMQPUri, _) = (proxy.url(None).parse().unwrap(), unique_name());
    control(&["add_user", &user, &uri.authority.userinfo.password]).await;
    control(&["set_permissions", &user, "^$", "^$", ".*"]).await;
    uri.authority.userinfo.username = user;
    proxy.script().declares_for_real = true;
    let mq = RabbitMq::new(&uri.to_string()).unwrap();
    let [quorum, classic] = [broker.queue_of("quorum").await, broker.queue().await];
    broker.fill(&quorum, 0..5).await;
    broker.fill(&classic, 0..5).await;

    let to = Store::with(|_| Treat::Refuse);
    let job = || Pipeline::new(mq.queue(&quorum).source::<u64>()).to(store(to.clone()));
    for error in supervise(job, |failures| failures == RESTARTS).await {
        assert_says(&error, "`write` right on `amq.default`");
    }
    for queue in [
        mq.queue(&quorum).max_deliveries(None),
        mq.queue(&classic).prefetch(9),
    ] {
        let all = Pipeline::new(queue.source::<u64>()).take(5).collect();
        assert_eq!(all.await.unwrap(), upto(5));
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn skip_never_drops_a_message_for_having_been_delivered_too_often() {
    let broker = Broker::shared().await;
    let (queue, to) = (
        broker.queue_of("quorum").await,
        Store::with(|it| [Treat::Write, Treat::Refuse][usize::from(it == 7)]),
    );
    broker.fill(&queue, [7, 8]).await;
    let job = || {
        let source = broker.mq().queue(&queue).max_deliveries(3).source::<u64>();
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip)).to(store(to.clone()))
    };
    let errors = supervise(job, |failures| failures == 4).await;
    assert_says(&errors[3], "delivered too often");

    to.release();
    supervise(job, |_| to.written().contains(&7)).await;
}
