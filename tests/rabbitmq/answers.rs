//! The sink under each order in which a broker's returns and confirms can come.

use std::time::Duration;

use steadline::Verdict::{Permanent, Unknown};
use steadline::{Pipeline, Verdict};
use steadline_connectors::broker::{Encoder, Message};
use steadline_connectors::rabbitmq::Resilience;

use crate::proxy::Answer::{self, Ack, Cut, Nack, Return};
use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::Broker;

/// Publishes 1 to 4 in one round, of which the even ones reach no queue, and returns the failures.
///
/// With `alike`, nothing but a header tells the messages apart.
async fn failures(answers: &[Answer], alike: bool) -> Vec<(u64, Verdict)> {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, letters) = (broker.queue().await, Store::new());
    let hasty = Resilience::default().sink(|preset| preset.timeout(Duration::from_secs(3)));
    let mq = proxy.builder(None).resilience(hasty).build().unwrap();
    let encoder = Encoder::new(move |&number: &u64| {
        let message = match alike {
            true => Message::new("0").with_id("order"),
            false => Message::json(&number)?,
        };
        Ok(message.with_header("to", ["bad", "good"][number as usize % 2]))
    });
    let exchange = mq.exchange(&broker.headers_exchange(&queue).await);
    let sink = exchange.sink_with(encoder).linger(Duration::from_secs(60));
    proxy.script().answers = Some((4, answers.to_vec()));
    let job = Pipeline::iter(1..5).to(sink.dead_letters(review(letters.clone())));
    job.run().await.unwrap();

    assert!(proxy.script().answers.is_none());
    assert_eq!(broker.ready(&queue).await, 2);
    letters.letters()
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_return_is_matched_to_its_message_whichever_confirm_follows_it() {
    for answers in [
        [Return, Ack(2), Return, Ack(1), Ack(4), Ack(3)],
        [Return, Ack(3), Ack(2), Ack(1), Return, Ack(4)],
        [Return, Return, Ack(4), Ack(3), Ack(2), Ack(1)],
    ] {
        for alike in [false, true] {
            let failed = failures(&answers, alike).await;
            assert_eq!(failed, [(2, Permanent), (4, Permanent)], "{answers:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_confirm_whose_return_may_be_lost_with_the_connection_settles_nothing() {
    let failed = failures(&[Ack(1), Return, Return, Ack(4), Cut], false).await;
    assert_eq!(failed, [(2, Permanent), (3, Unknown), (4, Unknown)]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_round_that_times_out_finds_the_returns_on_confirms_that_it_never_read() {
    let failed = failures(&[Ack(1), Return, Return, Ack(4), Ack(2)], false).await;
    assert_eq!(failed, [(2, Permanent), (3, Unknown), (4, Permanent)]);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn of_twins_of_which_one_was_returned_neither_is_settled() {
    let answers = [Return, Ack(1), Ack(2), Ack(3), Ack(4)];
    assert_eq!(failures(&answers, true).await, [(2, Unknown), (4, Unknown)]);
}

/// That is what a queue answers when it crashes.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_was_stored_and_then_turned_down_is_not_sent_again() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let queue = broker.queue().await;
    proxy.script().answers = Some((1, vec![Nack(1)]));
    let job = Pipeline::iter([7]).to(proxy.mq().queue(&queue).sink::<u64>());

    assert_eq!(job.run().await.unwrap_err().verdict(), Unknown);
    assert_eq!(broker.numbers(&queue).await, [7]);
}
