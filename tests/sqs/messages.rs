//! What a message keeps on its way through a queue, and what a queue would never take.

use steadline::Verdict::Permanent;
use steadline::{DeadLetter, Pipeline};
use steadline_connectors::broker::{Decoder, Encoder, Message};
use steadline_connectors::sqs::sdk::types::MessageAttributeValue;

use crate::server::*;

async fn take(queue: &Queue) -> Vec<Message> {
    let (source, all) = (sqs(port()).queue(&queue.url), Kept::default());
    let messages = Pipeline::new(source.source_with(Decoder::message()));
    queue.empty_by(messages.to(keep(all.clone()))).await;
    all.lock().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_message_keeps_all_its_parts_whatever_sqs_allows_of_them() {
    let mut crowded = Message::json("née 行")
        .unwrap()
        .with_id("b")
        .with_key("two words");
    crowded.properties.correlation_id = Some("c".into());
    let odd = ["", "AWS.x", "a b", "a..b", "content-type", "steadline-rest"].map(String::from);
    let names = odd.into_iter().chain((0..12).map(|it| format!("h{it:02}")));
    crowded
        .headers
        .extend(names.map(|it| (it, b"text".to_vec())));
    let values: [&[u8]; 4] = [b"\xff\0", b"", b"first", b"second"];
    let names = ["binary", "empty", "twice", "twice"].map(String::from);
    (crowded.headers).splice(..0, names.into_iter().zip(values.map(Vec::from)));
    let mut sent = [Message::new("1").with_id("a").with_key("k"), crowded];

    for is_fifo in [false, true] {
        let queue = Queue::new(is_fifo, &[]).await;
        let sink = sqs(port()).queue(&queue.name).sink_with(Encoder::message());
        Pipeline::iter(sent.clone()).to(sink).run().await.unwrap();

        let mut taken = take(&queue).await;
        taken.sort_by_key(|it| it.id.clone());
        sent[1].headers.sort_by_key(|it| it.0.clone());
        assert_eq!(serde_json::json!(taken), serde_json::json!(sent));
    }
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_message_that_cannot_be_decoded_becomes_a_letter_in_another_queue() {
    let (queue, rejected) = (Queue::new(false, &[]).await, Queue::new(false, &[]).await);
    let send = queue.client.send_message().queue_url(&queue.url);
    let id = send.message_body("ten").send().await.unwrap().message_id;

    let letters = sqs(port()).queue(&rejected.name);
    let source = sqs(port()).queue(&queue.name).source::<u64>();
    let source = source.dead_letters(letters.sink_with(Encoder::message().letters()));
    queue.empty_by(Pipeline::new(source).discard()).await;

    let letters = take(&rejected).await;
    assert_eq!(
        (letters.len(), &letters[0].id, &*letters[0].body),
        (1, &id, &b"ten"[..])
    );
    assert_eq!(
        letters[0].header("steadline-verdict"),
        Some(&b"permanent"[..])
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_message_that_cannot_be_sent_costs_only_itself_and_large_ones_share_no_call() {
    let (queue, letters) = (
        Queue::new(false, &[]).await,
        Kept::<DeadLetter<u64>>::default(),
    );
    let encoder = Encoder::new(|&number: &u64| {
        Ok(Message::new(match number {
            1 => vec![],
            2 => vec![0xff],
            3 => vec![0],
            4 => vec![b' '; 1 << 20],
            _ => vec![b' '; 400 << 10],
        }))
    });
    let sink = sqs(port())
        .queue(&queue.name)
        .sink_with(encoder)
        .linger(GRACE);
    let job = Pipeline::iter(0..8).to(sink.dead_letters(keep(letters.clone())));
    job.run().await.unwrap();

    assert_eq!(queue.count().await, 4);
    let letters = letters.lock().unwrap();
    assert!(
        letters
            .iter()
            .map(|it| (it.item, it.verdict))
            .eq([1, 2, 3, 4].map(|it| (it, Permanent)))
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_fifo_queue_drops_a_repeat_but_not_another_message_with_the_same_id() {
    let queue = Queue::new(true, &[]).await;
    let messages = ["paid", "paid", "refunded"].map(|it| Message::new(it).with_id("order"));
    let sink = sqs(port()).queue(&queue.name).sink_with(Encoder::message());
    Pipeline::iter(messages).to(sink).run().await.unwrap();
    assert!(
        take(&queue)
            .await
            .iter()
            .map(|it| &*it.body)
            .eq([&b"paid"[..], b"refunded"])
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn an_attribute_that_is_sent_on_unchanged_keeps_its_type() {
    let (from, to) = (Queue::new(false, &[]).await, Queue::new(false, &[]).await);
    let number = |text| {
        let attribute = MessageAttributeValue::builder().data_type("Number.cents");
        attribute.string_value(text).build().unwrap()
    };
    let send = from
        .client
        .send_message()
        .queue_url(&from.url)
        .message_body("1");
    let send = send
        .message_attributes("changed", number("15"))
        .message_attributes("kept", number("15"));
    send.send().await.unwrap();

    let mut messages = take(&from).await;
    messages[0].headers[0].1 = b"5".to_vec();
    let sink = sqs(port()).queue(&to.name).sink_with(Encoder::message());
    Pipeline::iter(messages).to(sink).run().await.unwrap();

    let receive = to.client.receive_message().queue_url(&to.url);
    let received = receive.message_attribute_names("All").send().await.unwrap();
    let attributes = received.messages()[0].message_attributes().unwrap();
    assert_eq!(attributes["kept"], number("15"));
    assert_eq!(attributes["changed"].data_type(), "String");
    assert!(!attributes.contains_key("steadline-rest"));
}
