//! A FIFO queue's groups, and messages that keep coming back.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{DeadLetter, Pipeline, sink, transform};
use steadline_connectors::broker::{Decoder, Encoder, Message};
use tokio::time::sleep;

use crate::server::*;

type Event = (Vec<u8>, u64);

fn group(event: &Event) -> &[u8] {
    &event.0
}

/// Takes a varying time, and fails the first call for every seventh event.
#[transform(concurrency = 16, order_by = group, item_retry = 3)]
async fn apply(
    event: &Event,
    failed: &Arc<Mutex<HashSet<u64>>>,
    applied: &Kept<Event>,
) -> io::Result<()> {
    sleep(Duration::from_millis(event.1 * 7 % 11)).await;
    if event.1.is_multiple_of(7) && failed.lock().unwrap().insert(event.1) {
        return Err(io::ErrorKind::TimedOut.into());
    }
    applied.lock().unwrap().push(event.clone());
    Ok(())
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_group_keeps_its_order_through_order_by_with_two_copies_and_retries() {
    let queue = Queue::new(true, &[("VisibilityTimeout", "600")]).await;
    let by_group =
        Encoder::new(|it: &u64| Ok(Message::json(it)?.with_key((it / 3 % 5).to_string())));
    let sink = sqs(port()).queue(&queue.name).sink_with(by_group);
    Pipeline::iter(0..150).to(sink).run().await.unwrap();

    let (failed, applied) = (Arc::<Mutex<HashSet<u64>>>::default(), Kept::default());
    let copy = || {
        let with_group = Decoder::new(|it| Ok((it.key.clone().unwrap_or_default(), it.parse()?)));
        let events = Pipeline::new(sqs(port()).queue(&queue.name).source_with(with_group));
        queue.empty_by(
            events
                .then(apply(failed.clone(), applied.clone()))
                .discard(),
        )
    };
    tokio::join!(copy(), copy());

    let mut applied = applied.lock().unwrap().clone();
    applied.sort_by_key(|it| it.0.clone());
    let mut expected = Vec::from_iter((0..150).map(|it| ((it / 3 % 5).to_string().into(), it)));
    expected.sort();
    assert_eq!(applied, expected);
}

/// A batch fails as a whole, so nothing in the run shows which of its messages is at fault.
#[sink(batch = 100)]
fn all_or_none(numbers: &[u64], written: &Kept<u64>) -> io::Result<()> {
    if numbers.contains(&7) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    written.lock().unwrap().extend(numbers);
    Ok(())
}

/// Runs a worker again and again, with one new message each time, until 7 has left the queue. Every other
/// must have been written.
async fn supervise(queue: &Queue, letters: &Kept<DeadLetter<Message>>) {
    let (written, sqs) = (Kept::default(), sqs(port()));
    let (mut sent, mut next) = (0, 20);
    loop {
        let sink = sqs.queue(&queue.name).sink::<u64>().concurrency(1);
        Pipeline::iter(sent..next).to(sink).run().await.unwrap();
        (sent, next) = (next, next + 1);
        let source = sqs.queue(&queue.name).max_deliveries(4).source::<u64>();
        let job = Pipeline::new(source.dead_letters(keep(letters.clone())));
        let job = job.to(all_or_none(written.clone()));
        match job.run_until(queue.is_empty(), GRACE).await {
            Ok(_) => break,
            Err(error) => assert!(sent < 60, "{error}"),
        }
    }
    let written = HashSet::<u64>::from_iter(written.lock().unwrap().clone());
    assert_eq!(written, (0..sent).filter(|&it| it != 7).collect());
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_message_that_ends_every_run_is_dead_lettered_alone() {
    let (queue, letters) = (Queue::new(false, &[]).await, Kept::default());
    supervise(&queue, &letters).await;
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
#[ignore = "needs moto"]
async fn a_redrive_policy_takes_that_message_alone() {
    for is_fifo in [false, true] {
        let (moved, letters) = (Queue::new(is_fifo, &[]).await, Kept::default());
        let policy = moved.redrive_after(5).await;
        supervise(
            &Queue::new(is_fifo, &[("RedrivePolicy", &policy)]).await,
            &letters,
        )
        .await;
        assert_eq!((moved.count().await, letters.lock().unwrap().len()), (1, 0));
    }
}
