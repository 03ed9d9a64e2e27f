//! `#[aggregate]`.

use std::io;

use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Pipeline, RunErrorKind, aggregate};
use tokio::time::sleep;

use crate::rig::*;

/// Writes its items as decimal digits, so that a result shows what went into it and in what order.
#[aggregate]
async fn digits(item: &u64, number: &mut u64, faults: &Faults) -> io::Result<()> {
    faults.call(*item, async {}).await?;
    *number = *number * 10 + item + 1;
    Ok(())
}

fn parity(item: &u64) -> u64 {
    item % 2
}

fn results(folded: Pipeline<(u64, u64)>) -> Pipeline<u64> {
    folded.map(|(_, number)| number)
}

fn slow_feed() -> Rig {
    Rig::with_source(Faults::new().latency(ms(300)))
}

#[tokio::test(start_paused = true)]
async fn the_whole_input_is_folded_by_key_and_settled_when_the_results_are_written() {
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    let folded = Pipeline::new(rig.feed(5)).aggregate(parity, digits(Faults::new()));
    let report = rig.run(results(folded)).await.unwrap();

    assert_eq!(rig.rows(), [135, 24]);
    assert_eq!(
        rig.seen.tokens.timeline(|it| it.0),
        "0@100 2@100 4@100 1@200 3@200"
    );
    assert_eq!(counts(&report, "digits"), [5, 5, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_count_closes_each_keys_window_and_the_end_closes_the_rest() {
    let folded = numbers(7).aggregate(parity, digits(Faults::new()).count(2));
    assert_eq!(
        folded.collect().await.unwrap(),
        [(0, 13), (1, 24), (0, 57), (1, 6)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_period_closes_every_window_on_time() {
    let rig = slow_feed();
    let folded =
        Pipeline::new(rig.feed(8)).aggregate(parity, digits(Faults::new()).period(secs(1)));
    rig.run(results(folded)).await.unwrap();
    assert_eq!(
        rig.seen.rows.timeline(|row| row),
        "13@1000 2@1000 46@2000 5@2000 7@2400 8@2400"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_upstream_closes_no_window() {
    let rig = Rig::with_source(Faults::new().poison([3], Fatal));
    let folded = Pipeline::new(rig.feed(9)).aggregate(parity, digits(Faults::new()).count(2));
    let error = rig.run(results(folded)).await.unwrap_err();

    assert_eq!(rig.rows(), [13]);
    assert_eq!(
        (rig.tokens(Settled), rig.tokens(Abandoned)),
        (vec![0, 2], vec![1])
    );
    assert_eq!(counts(error.report(), "digits"), [3, 2, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_closes_no_window_even_if_its_period_ends_during_the_drain() {
    let rig = Rig {
        service: Faults::new().latency(ms(500)),
        ..slow_feed()
    };
    let folded = Pipeline::new(rig.feed(9))
        .then(rig.echo())
        .aggregate(parity, digits(Faults::new()).period(secs(1)));
    let job = results(folded).to(rig.store());
    let report = job.run_until(sleep(ms(950)), secs(5)).await.unwrap();

    assert_eq!((rig.rows(), rig.tokens(Abandoned)), (vec![], upto(3)));
    assert_eq!(counts(&report, "digits"), [3, 0, 0, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_item_can_be_dead_lettered_but_an_outage_cannot() {
    let rig = Rig::default();
    let fold = |verdict| digits(Faults::new().poison([1, 2], verdict)).dead_letters(rig.review());
    let folded = numbers(3).aggregate(parity, fold(Permanent));
    assert_eq!(folded.collect().await.unwrap(), [(0, 1)]);
    assert_eq!(rig.letters(), [1, 2]);

    let error = numbers(3)
        .aggregate(parity, fold(Transient))
        .collect()
        .await
        .unwrap_err();
    assert_eq!(
        (error.node(), error.index(), error.attempts()),
        ("digits", Some(1), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn its_state_is_bounded() {
    let fold = || digits(Faults::new()).max_state(3);
    assert_eq!(
        numbers(3)
            .aggregate(|&item| item, fold())
            .collect()
            .await
            .unwrap()
            .len(),
        3
    );

    let error = numbers(4)
        .aggregate(|&item| item, fold())
        .collect()
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.index()),
        (RunErrorKind::StateLimit, Some(3))
    );
    assert_eq!(
        error.to_string(),
        "`digits` would hold more than 3 open keys and tracked items; raise its `max_state`, or \
         close its windows with `count` or `period`"
    );

    let tracked = Pipeline::new(Rig::default().feed(9)).aggregate(|_| (), fold());
    assert_eq!(tracked.collect().await.unwrap_err().index(), Some(2));
}

#[aggregate(node_retry(retries = 2, backoff = constant("1s"), jitter = none))]
fn gather(item: u64, items: &mut Vec<u64>, #[setup] offset: &u64) -> io::Result<()> {
    items.push(item + offset);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn node_retry_repeats_its_setup() {
    let opens = Faults::new().fail([0], 2, Refused);
    let script = opens.clone();
    let open = move || {
        let script = script.clone();
        async move { script.call(0, async { 10 }).await }
    };
    let gathered = numbers(2).aggregate(|_| (), gather(open)).collect().await;
    assert_eq!(gathered.unwrap(), [((), vec![10, 11])]);
    assert_eq!(timeline(&opens), "0@0 0@1000 0@2000");
}
