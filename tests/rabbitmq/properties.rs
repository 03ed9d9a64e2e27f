//! What a message has besides its body, through a relay, a dead letter and a dead-letter file.

use lapin::types::{AMQPValue, DecimalValue, FieldTable};
use lapin::{BasicProperties, Connection, ExchangeKind};
use steadline::Pipeline;
use steadline_connectors::broker::{Decoder, Encoder, Message};

use crate::proxy::Proxy;
use crate::rig::*;
use crate::server::{Broker, header, id, table, text, unique_name, until};

fn headers() -> FieldTable {
    let list = AMQPValue::FieldArray(vec![text("a"), AMQPValue::LongInt(2)].into());
    let (scale, value) = (2, 1990);
    table([
        ("nested", AMQPValue::FieldTable(table([("list", list)]))),
        ("flag", AMQPValue::Boolean(true)),
        ("bytes", AMQPValue::ByteArray(vec![0, 255].into())),
        ("none", AMQPValue::Void),
        (
            "price",
            AMQPValue::DecimalValue(DecimalValue { scale, value }),
        ),
        ("tries", AMQPValue::LongLongInt(-3)),
    ])
}

fn everything() -> BasicProperties {
    (id("a").with_headers(headers()))
        .with_content_type("text/plain".into())
        .with_content_encoding("gzip".into())
        .with_correlation_id("request-1".into())
        .with_reply_to("answers".into())
        .with_expiration("600000".into())
        .with_type("order.paid".into())
        .with_app_id("shop".into())
        .with_priority(3)
        .with_timestamp(1_700_000_000)
}

async fn read_one(broker: &Broker, properties: BasicProperties) -> Message {
    let queue = broker.queue().await;
    broker.publish(&queue, [("x", properties)]).await;
    let source = broker.mq().queue(&queue).source_with(Decoder::message());
    let messages = Pipeline::new(source).take(1).collect().await;
    messages.unwrap().remove(0)
}

async fn published(broker: &Broker, message: Message) -> BasicProperties {
    let queue = broker.queue().await;
    let sink = broker.mq().queue(&queue).sink_with(Encoder::message());
    sink.call(vec![message]).await.unwrap();
    broker.take(&queue).await.remove(0).properties
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_relay_keeps_every_property_and_the_type_of_every_header_even_through_a_file() {
    let broker = Broker::shared().await;
    let message = read_one(&broker, everything()).await;
    let stored = serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap();
    for message in [message, stored] {
        assert_eq!(published(&broker, message).await, everything());
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_header_reads_as_text_and_one_that_is_changed_is_sent_as_changed() {
    let broker = Broker::shared().await;
    let mut message = read_one(&broker, id("a").with_headers(headers())).await;
    assert_eq!(message.header("nested").unwrap(), br#"{"list":["a",2]}"#);
    assert_eq!(message.header("tries").unwrap(), b"-3");

    message.headers.retain(|(name, _)| name == "flag");
    let sent = published(&broker, message.with_header("tries", "4")).await;
    let expected = table([("flag", AMQPValue::Boolean(true)), ("tries", text("4"))]);
    assert_eq!(*sent.headers(), Some(expected));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_keeps_them_too_but_never_expires_and_is_copied_nowhere() {
    let broker = Broker::shared().await;
    let (queue, bad, other) = (
        broker.queue().await,
        broker.queue().await,
        broker.queue().await,
    );
    let mut all = headers();
    all.insert(
        "CC".into(),
        AMQPValue::FieldArray(vec![text(&other)].into()),
    );
    let sent = everything().with_headers(all).with_user_id("tester".into());
    broker.publish(&queue, [("x", sent)]).await;
    let letters = broker
        .mq()
        .queue(&bad)
        .sink_with(Encoder::message().letters());
    let source = broker
        .mq()
        .queue(&queue)
        .source::<u64>()
        .dead_letters(letters);
    let run = Running::start(Pipeline::new(source).to(store(Store::new())));
    until(async || broker.ready(&bad).await == 1).await;
    run.stop().await.unwrap();

    let letter = broker.take(&bad).await.remove(0);
    assert_eq!(*letter.properties.expiration(), None);
    let moved = ["steadline-expiration", "steadline-user-id"].map(|it| header(&letter, it));
    assert_eq!(moved, ["600000", "tester"]);
    let mut kept = letter.properties.headers().clone().unwrap().inner().clone();
    kept.retain(|name, _| !name.as_str().starts_with("steadline-"));
    let restored = (letter.properties.with_headers(kept.into())).with_expiration("600000".into());
    assert_eq!(restored, everything());
    assert_eq!(broker.ready(&other).await, 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn bytes_where_amqp_expects_text_do_not_block_the_queue_and_are_kept() {
    let (broker, proxy) = (Broker::shared().await, Proxy::new().await);
    let (queue, exchange) = (broker.queue().await, unique_name());
    proxy.script().garbles = true;
    let connection = Connection::connect(&proxy.url(None), Default::default()).await;
    let channel = connection.unwrap().create_channel().await.unwrap();
    let (name, none) = (|| (*exchange).into(), FieldTable::default);
    let declared =
        channel.exchange_declare(name(), ExchangeKind::Fanout, Default::default(), none());
    declared.await.unwrap();
    let bound = channel.queue_bind(
        (*queue).into(),
        name(),
        "".into(),
        Default::default(),
        none(),
    );
    bound.await.unwrap();
    let nested = AMQPValue::FieldTable(table([("~", text("v"))]));
    for (key, properties) in [
        ("k", everything().with_correlation_id("c~".into())),
        ("k~", id(format!("{}~", "i".repeat(254)))),
        ("k", id("a").with_headers(table([("h~", text("v"))]))),
        (
            "k",
            id("a").with_headers(table([("a", text("v")), ("n", nested)])),
        ),
        ("k", id("last")),
    ] {
        let sent = channel.basic_publish(name(), key.into(), Default::default(), b"1", properties);
        sent.await.unwrap();
    }

    let source = broker.mq().queue(&queue).source_with(Decoder::message());
    let read = Pipeline::new(source).take(5).collect().await.unwrap();
    let raw = |place: usize, name| {
        read[place]
            .header(&format!("steadline-raw-{name}"))
            .unwrap()
    };
    assert_eq!(raw(0, "correlation-id"), b"c\xff");
    assert_eq!(read[0].header("tries").unwrap(), b"-3");
    assert_eq!(raw(1, "routing-key"), b"k\xff");
    assert_eq!(raw(1, "message-id")[253..], *b"i\xff");
    assert_eq!(read[2].header(r"h\xff").unwrap(), b"v");
    assert_eq!(read[3].header("a").unwrap(), b"v");
    assert!(raw(3, "headers").contains(&0xff));
    assert_eq!(read[4], Message::new("1").with_id("last").with_key("k"));

    let relayed = published(&broker, read[0].clone()).await;
    assert_eq!(*relayed.correlation_id(), Some(r"c\xff".into()));
}

/// A number in binary is often valid UTF-8, and lapin reads a NUL but does not write one.
#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_id_with_a_nul_can_be_passed_on() {
    let broker = Broker::shared().await;
    let sent = published(&broker, Message::new("1").with_id("\0\u{7}")).await;
    let raw = table([("steadline-raw-message-id", text("\0\u{7}"))]);
    assert_eq!(sent, id(r"\x00\x07").with_headers(raw));
}
