//! The ways to start and end a pipeline, and the steps between its nodes.

use futures::{StreamExt, stream};
use steadline::Pipeline;
use steadline::Settlement::Settled;
use steadline::Verdict::*;
use steadline::testing::Faults;
use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn map_filter_and_flatten_keep_order_and_are_accounted_for() {
    let rig = Rig::default();
    let pipeline = numbers(6)
        .filter(|item| item % 2 == 0)
        .map(|item| vec![item; item as usize])
        .flatten()
        .map(|item| (item > 2).then_some(item * 10))
        .flatten();
    let report = rig.run(pipeline).await.unwrap();

    assert_eq!(rig.rows(), [40; 4]);
    assert_eq!(counts(&report, "filter"), [6, 3, 3, 0, 0]);
    assert_eq!(counts(&report, "flatten"), [3, 2, 1, 0, 0]);
    assert_eq!(counts(&report, "flatten#2"), [6, 4, 2, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn batch_gathers_by_size_and_by_linger() {
    let by_size = numbers(5).batch(2, secs(60)).collect().await.unwrap();
    assert_eq!(by_size, [vec![0, 1], vec![2, 3], vec![4]]);

    let rig = Rig::with_source(Faults::new().latency(ms(40)));
    let sizes = Pipeline::new(rig.feed(7))
        .batch(9, ms(100))
        .map(|it| it.len() as u64);
    rig.run(sizes).await.unwrap();
    assert_eq!(timeline(&rig.sink), "3@140 3@260 1@280");
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_a_source_whose_items_move_on_as_they_come() {
    let rig = Rig::default();
    let ticks = stream::iter(0..3).then(|item| async move {
        sleep(ms(100)).await;
        item
    });
    rig.run(Pipeline::stream(ticks)).await.unwrap();
    assert_eq!(timeline(&rig.sink), "0@100 1@200 2@300");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_step_or_an_iterator_fails_the_run_after_the_items_before_it() {
    fn check(item: u64) -> u64 {
        assert_ne!(item, 3);
        item
    }
    for (pipeline, node) in [
        (numbers(5).map(check), "map"),
        (Pipeline::iter((0..5).map(check)), "iter"),
    ] {
        let rig = Rig::default();
        let error = rig.run(pipeline).await.unwrap_err();
        assert_eq!(
            (error.node(), error.index(), error.verdict()),
            (node, Some(3), Fatal)
        );
        assert_eq!(rig.rows(), upto(3));
    }
}

#[tokio::test(start_paused = true)]
async fn collect_returns_everything_or_settles_nothing() {
    let rig = Rig::default();
    assert_eq!(
        Pipeline::new(rig.feed(3000)).collect().await.unwrap(),
        upto(3000)
    );
    assert_eq!(rig.tokens(Settled), upto(3000));
    assert_eq!(numbers(0).collect().await.unwrap(), upto(0));

    let rig = Rig::new(Faults::new().poison([2], Permanent));
    Pipeline::new(rig.feed(3))
        .then(rig.echo())
        .collect()
        .await
        .unwrap_err();
    assert_eq!(rig.tokens(Settled), upto(0));
}

#[tokio::test(start_paused = true)]
async fn into_stream_yields_the_items_and_then_has_the_report() {
    let mut items = numbers(3).into_stream();
    let all: Vec<_> = (&mut items).map(Result::unwrap).collect().await;
    assert_eq!(all, upto(3));
    assert_eq!(
        counts(items.report().unwrap(), "into_stream"),
        [3, 3, 0, 0, 0]
    );
}

#[tokio::test(start_paused = true)]
async fn into_stream_ends_with_the_error() {
    let rig = Rig::new(Faults::new().poison([2], Permanent));
    for (echo, expected) in [
        (rig.echo(), &[Ok(0), Ok(1), Err(Some(2))][..]),
        (rig.echo().concurrency(0), &[Err(None)]),
    ] {
        let items = numbers(5).then(echo).into_stream();
        let items: Vec<_> = items
            .map(|it| it.map_err(|error| error.index()))
            .collect()
            .await;
        assert_eq!(items, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn into_stream_settles_an_item_when_the_next_is_asked_for_and_ends_the_run_when_dropped() {
    let rig = Rig::default();
    let mut items = Pipeline::new(rig.feed(u64::MAX))
        .then(rig.echo())
        .into_stream();
    sleep(secs(1)).await;
    assert_eq!(rig.calls(), "");

    for expected in 0..3 {
        assert_eq!(items.next().await.unwrap().unwrap(), expected);
        sleep(secs(1)).await;
        assert_eq!(rig.tokens(Settled), upto(expected));
    }
    drop(items);
    sleep(secs(1)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn discard_settles_each_item_and_a_job_can_be_awaited() {
    let rig = Rig::default();
    let job = Pipeline::new(rig.feed(3)).then(rig.echo()).discard();
    let report = job.await.unwrap();

    assert_eq!(counts(&report, "discard"), [3, 3, 0, 0, 0]);
    assert_eq!(rig.tokens(Settled), upto(3));
}
