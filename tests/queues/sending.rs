//! Each message of a batch has its own outcome, and is sent again only if that can do no harm.

use std::time::Duration;

use steadline::Verdict::{self, *};
use steadline::{BatchSinkNode, DeadLetter, Pipeline, sink};
use steadline_connectors::broker::Encoder;
use steadline_connectors::queue::QueueSink;
use tokio::time::sleep;

use crate::rig::*;

#[sink]
async fn note(letter: &DeadLetter<u64>, letters: &Log<(u64, Option<Verdict>)>) {
    letters.push((letter.item, Some(letter.verdict)));
}

/// Sends five numbers in one batch, and returns their dead letters.
async fn send(sink: BatchSinkNode<QueueSink<Broker, u64>>) -> Vec<(u64, Option<Verdict>)> {
    let letters = Log::default();
    let sink = sink.linger(secs(1)).dead_letters(note(letters.clone()));
    Pipeline::iter(0..5).to(sink).run().await.unwrap();
    let mut letters = letters.all();
    letters.sort_by_key(|it| it.0);
    letters
}

fn scripted() -> Broker {
    let (broker, outcomes) = (
        Broker::default(),
        [Refused, Transient, Permanent, Throttled(None)],
    );
    broker.state().outcomes = outcomes.map(Some).into();
    broker
}

#[tokio::test(start_paused = true)]
async fn only_what_was_surely_not_stored_is_sent_again() {
    let broker = scripted();
    let letters = send(broker.queue().sink()).await;
    assert_eq!(letters, [(1, Some(Unknown)), (2, Some(Permanent))]);
    assert_eq!(broker.numbers(), [1, 4, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_message_in_doubt_is_sent_again_with_its_id_if_duplicates_are_accepted_or_dropped() {
    for is_dropped in [false, true] {
        let broker = scripted();
        let mut sink = broker.queue().at_least_once().sink();
        if is_dropped {
            broker.state().drops_repeats_for = secs(300);
            sink = broker.queue().sink();
        }
        assert_eq!(send(sink).await, [(2, Some(Permanent))]);
        assert_eq!(broker.numbers(), [1, 4, 0, 1, 3]);
        let jobs = &broker.state().model.jobs;
        assert!(jobs[0].message.id.is_some() && jobs[0].message == jobs[3].message);
    }
}

#[sink]
fn reject(_: &u64) -> anyhow::Result<()> {
    anyhow::bail!("no such account")
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_in_doubt_is_sent_again_unchanged() {
    let broker = Broker::default();
    broker.state().outcomes = [Some(Transient)].into();
    let letters = broker.queue().sink_with(Encoder::<u64>::json().letters());
    let job = Pipeline::iter([7]).to(reject().dead_letters(letters));
    job.run().await.unwrap();
    assert_eq!(broker.numbers(), [7, 7]);
    let jobs = &broker.state().model.jobs;
    assert_eq!(jobs[0].message, jobs[1].message);
}

#[tokio::test(start_paused = true)]
async fn a_message_in_doubt_is_not_sent_again_once_the_queue_may_have_forgotten_it() {
    let broker = Broker::default();
    broker.state().outcomes = [Some(Refused), Some(Transient)].into();
    broker.state().drops_repeats_for = secs(60);
    let outage = async {
        while broker.numbers().is_empty() {
            sleep(Duration::from_millis(1)).await;
        }
        broker.state().is_down = true;
        sleep(secs(70)).await;
        broker.state().is_down = false;
    };
    let (letters, ()) = tokio::join!(send(broker.queue().sink()), outage);
    assert_eq!(
        (letters, broker.numbers()),
        (vec![(1, Some(Unknown))], vec![1, 2, 3, 4, 0])
    );
}

#[tokio::test(start_paused = true)]
async fn a_later_call_waits_for_a_message_that_has_to_be_sent_again() {
    let broker = Broker::default();
    broker.state().outcomes = [[None; 9].as_slice(), &[Some(Refused)]].concat().into();
    let sink = broker.queue().sink::<u64>().batch(30).linger(secs(1));
    Pipeline::iter(0..30).to(sink).run().await.unwrap();
    assert_eq!(broker.numbers(), upto(30));
}
