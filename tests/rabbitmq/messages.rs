//! Decoding, encoding and dead letters.

use std::io;

use lapin::types::FieldTable;
use steadline::{Pipeline, Verdict, transform};
use steadline_connectors::broker::{Decoder, Encoder, Message};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::{csv, jsonl};

use crate::rig::*;
use crate::server::{Broker, header, id, text, until};

#[test]
fn a_message_is_stored_as_text_where_it_is_text_and_comes_back_whole() {
    let message = Message::new("{oops").with_key([0xff]).with_id("7");
    let message = message.with_header("a", "old").with_header("a", "new");
    let json = serde_json::to_string(&message).unwrap();

    let stored =
        r#"{"body":"{oops","key":[255],"id":"7","content_type":null,"headers":[["a","new"]]}"#;
    assert_eq!(json, stored);
    assert_eq!(serde_json::from_str::<Message>(&json).unwrap(), message);
    assert_eq!(format!("{message:?}"), "Message(5 bytes)");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_undecodable_message_fails_the_run_and_stays_in_the_queue() {
    let broker = Broker::shared().await;
    let (queue, to) = (broker.queue().await, Store::new());
    broker.publish(&queue, [("0", id(0)), ("{}", id(1))]).await;
    let error = to
        .consume(broker.mq().queue(&queue))
        .end()
        .await
        .unwrap_err();

    assert_eq!(
        (error.verdict(), error.index()),
        (Verdict::Permanent, Some(1))
    );
    assert_says(&error, "expected u64");
    until(async || broker.ready(&queue).await >= 1).await;
    let left = broker.take(&queue).await;
    assert!(left.iter().map(|it| &it.data).eq([b"{}"]));
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn an_undecodable_message_is_dead_lettered_with_its_bytes_and_then_acked() {
    let broker = Broker::shared().await;
    let (queue, bad, to) = (broker.queue().await, broker.queue().await, Store::new());
    let mut headers = FieldTable::default();
    headers.insert("tenant".into(), text("north"));
    let messages: [(&[u8], _); 3] = [
        (b"\xff\0", id("x").with_headers(headers)),
        (b"", id("y")),
        (b"5", id("z")),
    ];
    broker.publish(&queue, messages).await;
    let mq = broker.mq();
    let letters = mq.queue(&bad).sink_with(Encoder::message().letters());
    let source = mq.queue(&queue).source::<u64>().dead_letters(letters);
    let run = Running::start(Pipeline::new(source).to(store(to.clone())));
    to.until_written(1).await;
    run.stop().await.unwrap();

    assert_eq!(broker.ready(&queue).await, 0);
    let [first, second] = &broker.take(&bad).await[..] else {
        panic!("two letters were expected");
    };
    assert_eq!((&*first.data, &*second.data), (&b"\xff\0"[..], &b""[..]));
    assert_eq!(*first.properties.message_id(), Some("x".into()));
    let headers = ["tenant", "steadline-version", "steadline-node"];
    assert_eq!(headers.map(|it| header(first, it)), ["north", "1", &queue]);
    assert_says(&header(first, "steadline-error"), "is not JSON");
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_a_function_rejects_can_go_to_the_dead_letter_file() {
    let (broker, folder) = (Broker::shared().await, tempfile::tempdir().unwrap());
    let (queue, to) = (broker.queue().await, Store::new());
    broker.publish(&queue, [("a", id("x")), ("b", id(8))]).await;
    let by_id = Decoder::new(|it| Ok(it.id.as_deref().unwrap_or_default().parse::<u64>()?));
    let path = folder.path().join("letters.jsonl");
    let source = broker.mq().queue(&queue).source_with(by_id);
    let source = source.dead_letters(DeadLetterFile::new(&path).sink());
    let run = Running::start(Pipeline::new(source).to(store(to.clone())));
    to.until_written(1).await;
    run.stop().await.unwrap();

    assert_eq!(to.written(), [8]);
    assert_says(&std::fs::read_to_string(path).unwrap(), r#""body":"a""#);
}

#[transform]
fn odd(number: &u64) -> io::Result<u64> {
    let words = format!("GET https://shop/?token=hunter2 {}", "é".repeat(100_000));
    let even = || io::Error::new(io::ErrorKind::InvalidData, words);
    (number % 2 == 1).then_some(*number).ok_or_else(even)
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_is_its_items_message_with_the_reason_in_headers() {
    let broker = Broker::shared().await;
    let queue = broker.queue().await;
    let letters = Encoder::<u64>::json().letters();
    let node = odd().dead_letters(broker.mq().queue(&queue).sink_with(letters));
    let passed = Pipeline::iter([1_u64, 4]).then(node).collect().await;
    assert_eq!(passed.unwrap(), [1]);

    let letter = broker.take(&queue).await.pop().unwrap();
    assert_eq!(letter.data, b"4");
    let header = |name| header(&letter, &format!("steadline-{name}"));
    let facts = ["node", "index", "attempts", "verdict"].map(header);
    assert_eq!(facts, ["odd", "1", "1", "permanent"]);
    assert!(header("time").ends_with('Z'));
    assert!(header("error").starts_with("GET https://shop/?[redacted] éé"));
    assert!(header("error").len() <= 2048);
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn bytes_and_whole_messages_pass_through_unchanged() {
    let broker = Broker::shared().await;
    let (queue, mq) = (broker.queue().await, broker.mq());
    let bytes = mq.queue(&queue).sink_with(Encoder::bytes());
    bytes.call(vec![vec![0_u8, 255]]).await.unwrap();
    let read = Pipeline::new(mq.queue(&queue).source_with(Decoder::bytes()));
    assert_eq!(read.take(1).collect().await.unwrap(), [[0, 255]]);

    let message = Message::json("hi").unwrap().with_id("7").with_key(&*queue);
    let message = message.with_header("raw", [255]);
    let whole = mq.queue(&queue).sink_with(Encoder::message());
    whole.call(vec![message.clone()]).await.unwrap();
    let read = Pipeline::new(mq.queue(&queue).source_with(Decoder::message()));
    assert_eq!(read.take(1).collect().await.unwrap(), [message]);
}

#[derive(serde::Serialize)]
struct Row {
    n: u64,
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn what_is_acknowledged_into_a_file_is_still_there_after_the_next_run() {
    let (broker, folder) = (Broker::shared().await, tempfile::tempdir().unwrap());
    let queue = broker.queue().await;
    let numbers = || Pipeline::new(broker.mq().queue(&queue).source::<u64>()).map(|n| Row { n });
    let [lines, table] = ["out.jsonl", "out.csv"].map(|name| folder.path().join(name));

    broker.fill(&queue, 0..4).await;
    for job in [
        numbers().to(jsonl::sink(&lines)),
        numbers().to(csv::sink(&table, csv::Audience::Program)),
    ] {
        assert_says(&Running::start(job).end().await.unwrap_err(), "append");
    }
    until(async || broker.counts(&queue).await == (4, 0)).await;

    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    for run in 1..=2 {
        let job = Running::start(numbers().to(jsonl::append(&lines).at_least_once()));
        until(async || read(&lines).lines().count() == 4 * run).await;
        job.stop().await.unwrap();
        broker.fill(&queue, 10..14).await;
        let job = Running::start(
            numbers().to(csv::append(&table, csv::Audience::Program).at_least_once()),
        );
        until(async || read(&table).lines().count() == 1 + 4 * run).await;
        job.stop().await.unwrap();
        assert_eq!(broker.ready(&queue).await, 0);
        broker.fill(&queue, 4..8).await;
    }
    assert!(
        read(&lines)
            .lines()
            .eq((0..8).map(|it| format!(r#"{{"n":{it}}}"#)))
    );
    assert_eq!(read(&table), format!("n\n{}", "10\n11\n12\n13\n".repeat(2)));
}
