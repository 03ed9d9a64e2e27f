//! The span in which an item was sent goes with it, and changes nothing else.

use std::future::ready;
use std::io;

use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Context, DeadLetter, Output, Pipeline, aggregate, join, sink, source, transform};
use tracing::span::{Attributes, Id};
use tracing::subscriber::set_default;
use tracing::{Dispatch, Instrument, Subscriber, dispatcher, info, info_span};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::events::listen;
use crate::rig::*;

/// Sends each odd number in a span of its own.
#[source]
async fn orders(#[output] out: &mut Output<u64>, count: u64) -> io::Result<()> {
    let mut out = out.positions::<u64>()?;
    for id in 0..count {
        match id % 2 {
            0 => out.send(id, id).await?,
            _ => out.send(id, id).instrument(info_span!("order", id)).await?,
        }
    }
    Ok(())
}

#[transform]
async fn check(item: &u64, service: &Faults) -> anyhow::Result<u64> {
    service.call(*item, async {}).await?;
    info!(target: "call", item);
    Ok(*item)
}

/// Its threads would otherwise tell the global subscriber.
#[transform(blocking)]
fn crunch(item: &u64, subscriber: &Dispatch) -> u64 {
    dispatcher::with_default(subscriber, || info!(target: "call", item));
    *item
}

#[aggregate]
fn total(item: &u64, sum: &mut u64) {
    info!(target: "call", item);
    *sum += item;
}

#[join]
fn pair(item: &u64, _right: &u64) -> u64 {
    info!(target: "call", item);
    *item
}

#[sink]
fn review(letter: DeadLetter<u64>) {
    info!(target: "call", item = letter.item);
}

/// Asserts that there were `count` calls, each in the span of its own item or else that of the run.
fn assert_calls(lines: &Log<String>, count: usize) {
    let lines = lines.values();
    let calls = lines
        .iter()
        .filter_map(|line| line.split_once(" call: item="));
    let checked = calls.map(|(spans, item)| match item.parse::<u64>().unwrap() % 2 {
        0 => assert_eq!(spans, "INFO run:"),
        _ => assert_eq!(spans, format!("INFO run:order{{id={item}}}:")),
    });
    assert_eq!(checked.count(), count);
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_call_runs_in_the_span_of_its_item() {
    for concurrency in [1, 4] {
        let (lines, _listening) = listen();
        let pipeline = Pipeline::new(orders(200))
            .then(check(Faults::new().latency(ms(1))).concurrency(concurrency))
            .map(|item| vec![item, item])
            .flatten()
            .then(crunch(Dispatch::default()).concurrency(concurrency))
            .join(numbers(1), |_| 0, |right| *right, pair())
            .aggregate(|_| (), total());
        let sums = pipeline.collect().instrument(info_span!("run")).await;
        assert_eq!(sums.unwrap(), [((), 199 * 200)]);
        assert_calls(&lines, 200 + 3 * 400);
    }
}

#[tokio::test(start_paused = true)]
async fn retries_events_and_dead_letters_are_in_it_too() {
    let (lines, _listening) = listen();
    let service = Faults::new().fail([1], 1, Transient).poison([3], Permanent);
    let pipeline = Pipeline::new(orders(6)).then(check(service).dead_letters(review()));
    let run = pipeline.discard().run().instrument(info_span!("run"));
    run.await.unwrap();

    assert_calls(&lines, 6);
    let lines = lines.values().concat();
    assert!(lines.contains("run:order{id=1}: steadline: retrying"));
    assert!(lines.contains("run:order{id=3}: steadline: dead-lettered an item"));
}

/// Logs what becomes of spans, which it numbers as they are made.
struct Lives(Log<String>, Log<Id>);

impl Lives {
    fn number(&self, id: &Id) -> usize {
        self.1.values().iter().rposition(|it| it == id).unwrap()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lives {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, _: layer::Context<'_, S>) {
        self.1.push(id.clone());
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, cx: layer::Context<'_, S>) {
        let name = cx.span(id).unwrap().name();
        self.0.push(format!("{name}<{}", self.number(cause)));
    }

    fn on_close(&self, id: Id, cx: layer::Context<'_, S>) {
        let name = cx.span(&id).unwrap().name();
        self.0.push(format!("{name}{}", self.number(&id)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_span_closes_when_its_item_is_settled_and_a_batch_follows_from_those_of_its_items() {
    let (_, _listening) = listen();
    let lives = Log::default();
    let _layer =
        set_default(tracing_subscriber::registry().with(Lives(lives.clone(), Log::default())));
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    // The batches are 0 to 4, and 5 with 6. Each item takes 100 ms to write.
    rig.finish(Pipeline::new(orders(7)).to(rig.bulk(5)))
        .await
        .unwrap();

    assert_eq!(
        lives.timeline(|it| it),
        "batch<0@0 batch<1@0 batch3@500 order0@500 order1@500 order2@700"
    );
}

#[tokio::test(start_paused = true)]
async fn an_aggregate_holds_no_item_for_the_sake_of_its_span() {
    let (_, _listening) = listen();
    let batches = Pipeline::new(orders(100)).batch(2, secs(1)).flatten();
    let sums = batches.aggregate(|_| (), total().max_state(1)).collect();
    assert_eq!(sums.await.unwrap(), [((), 4950)]);
}

#[sink]
fn place(_: &u64, #[context] cx: &Context, places: &Log<Option<u64>>) {
    cx.places().for_each(|it| places.push(it.part));
}

#[tokio::test(start_paused = true)]
async fn a_span_gives_an_item_no_place_in_a_checkpoint() {
    let (_, _listening) = listen();
    let (folder, places) = (tempfile::tempdir().unwrap(), Log::default());
    // With `take`, the job keeps no positions.
    let job = Pipeline::new(orders(4)).take(4).to(place(places.clone()));
    job.checkpoint(folder.path().join("job")).await.unwrap();
    assert_eq!(places.values(), [None; 4]);
}

#[source]
async fn revoked(#[output] out: &mut Output<u64>) -> io::Result<()> {
    let mut out = out.track(|_, _| ready(io::Result::Ok(())));
    for id in 0..4_u64 {
        out.send(id, id, id).instrument(info_span!("order")).await?;
    }
    out.revoker().revoke(|id| *id == 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_item_in_a_span_can_be_revoked() {
    let (_, _listening) = listen();
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    rig.run(Pipeline::new(revoked())).await.unwrap();
    assert_eq!(rig.rows(), [0, 1, 2]);
}
