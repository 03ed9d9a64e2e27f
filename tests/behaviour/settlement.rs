//! A source has a token back as settled only when everything that came from its item is done.

use std::io;
use steadline::MaxFailures;

use steadline::OnItemFailure::Skip;
use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Backoff, Output, Pipeline, RunErrorKind, source};
use tokio::time::{sleep, timeout};

use crate::rig::*;

fn settled(rig: &Rig) -> String {
    assert_eq!(rig.tokens(Abandoned), upto(0));
    rig.seen.tokens.timeline(|(token, _)| token)
}

#[tokio::test(start_paused = true)]
async fn an_item_is_settled_when_its_write_returns() {
    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    rig.run(Pipeline::new(rig.feed(3)).then(rig.echo()))
        .await
        .unwrap();
    assert_eq!(settled(&rig), "0@100 1@200 2@300");

    let rig = Rig::with_sink(Faults::new().latency(ms(100)));
    rig.finish(Pipeline::new(rig.feed(3)).to(rig.bulk(2)))
        .await
        .unwrap();
    assert_eq!(settled(&rig), "0@200 1@200 2@300");
}

#[tokio::test(start_paused = true)]
async fn an_item_that_a_sink_refuses_is_abandoned() {
    let rig = Rig::with_sink(Faults::new().poison([1], Permanent));
    rig.run(Pipeline::new(rig.feed(3))).await.unwrap_err();
    assert_eq!(
        (rig.tokens(Settled), rig.tokens(Abandoned)),
        (vec![0], vec![1, 2])
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_items_are_settled_if_they_were_rejected_filtered_skipped_or_dead_lettered() {
    let rig = Rig {
        source: Faults::new().poison([4], Permanent),
        sink: Faults::new().poison([1], Permanent),
        ..Rig::new(Faults::new().poison([2], Permanent))
    };
    let job = Pipeline::new(rig.feed(5).on_item_failure(Skip))
        .filter(|&item| item != 3)
        .then(rig.echo().on_item_failure(Skip))
        .to(rig.store().dead_letters(rig.review()));
    rig.finish(job).await.unwrap();
    assert_eq!((rig.rows(), rig.tokens(Settled)), (vec![0], upto(5)));
}

#[tokio::test(start_paused = true)]
async fn dead_letters_are_written_before_their_items_are_settled_and_the_run_ends() {
    let rig = Rig {
        letter_sink: Faults::new().latency(ms(10)),
        ..Rig::new(Faults::new().latency(ms(1)).poison(0..64, Permanent))
    };
    let echo = rig.echo().max_failures(MaxFailures::DEFAULT.in_a_row(64));
    let echo = echo.concurrency(64).dead_letters(rig.review());
    rig.run(Pipeline::new(rig.feed(64)).then(echo))
        .await
        .unwrap();

    assert_eq!(rig.letters(), upto(64));
    assert_eq!(
        settled(&rig),
        rig.seen.letters.timeline(|letter| letter.item)
    );
}

fn chunks(document: u64) -> Vec<u64> {
    (document * 100..).take(50).collect()
}

#[tokio::test(start_paused = true)]
async fn a_flattened_item_is_settled_with_its_last_part() {
    let rig = Rig::with_sink(Faults::new().latency(ms(1)));
    rig.run(Pipeline::new(rig.feed(2)).map(chunks).flatten())
        .await
        .unwrap();
    assert_eq!(settled(&rig), "0@50 1@100");

    let rig = Rig::with_sink(Faults::new().poison([149], Permanent));
    rig.run(Pipeline::new(rig.feed(2)).map(chunks).flatten())
        .await
        .unwrap_err();
    assert_eq!(
        (rig.tokens(Settled), rig.tokens(Abandoned)),
        (vec![0], vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn the_items_of_a_batch_are_settled_together_when_all_that_came_of_it_is_written() {
    let rig = Rig::with_sink(Faults::new().latency(ms(10)));
    rig.run(Pipeline::new(rig.feed(5)).batch(3, secs(1)).flatten())
        .await
        .unwrap();
    assert_eq!(settled(&rig), "0@30 1@30 2@30 3@50 4@50");
}

#[tokio::test(start_paused = true)]
async fn an_item_in_backoff_is_not_settled_by_those_that_overtake_it() {
    let rig = Rig::new(Faults::new().fail([2], 1, Transient));
    let echo = rig
        .echo()
        .item_retry(retries(1).backoff(Backoff::constant(secs(60))));
    let job = Pipeline::new(rig.feed(10))
        .then(echo.concurrency(4).ordered(false))
        .to(rig.store());
    timeout(secs(1), job.run()).await.unwrap_err();
    assert_eq!(rig.tokens(Settled), [0, 1, 3, 4, 5, 6, 7, 8, 9]);
}

#[tokio::test(start_paused = true)]
async fn a_source_outlives_its_own_failure_until_its_tokens_are_back() {
    let rig = Rig {
        source: Faults::new().poison([2], Transient),
        ..Rig::with_sink(Faults::new().latency(secs(1)))
    };
    rig.run(Pipeline::new(rig.feed(3))).await.unwrap_err();
    assert_eq!(
        (&*settled(&rig), &*rig.resource(FEED)),
        ("0@1000 1@2000", "open@0 drop@2000")
    );
}

#[source]
async fn acked(#[output] out: &mut Output<u64>, acks: Faults) -> io::Result<()> {
    let mut out = out.track(move |tokens: Vec<u64>, _| {
        let acks = acks.clone();
        async move { acks.call(tokens[0], sleep(secs(1))).await }
    });
    Ok(out.send_anonymous(0, 0).await?)
}

#[tokio::test(start_paused = true)]
async fn the_run_waits_for_acknowledgements_and_fails_if_they_do() {
    let rig = Rig::default();
    rig.run(Pipeline::new(acked(Faults::new()))).await.unwrap();
    assert_eq!(rig.now(), 1000);

    for fault in [Fault::Fail(Transient), Fault::Panic] {
        let error = rig
            .run(Pipeline::new(acked(Faults::new().poison([0], fault))))
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.node()),
            (RunErrorKind::Settle, "acked")
        );
    }
}

#[steadline::source]
async fn never_acks(#[output] out: &mut steadline::Output<u64>) -> std::io::Result<()> {
    let mut out = out.track(|_: Vec<u64>, _| std::future::pending::<std::io::Result<()>>());
    for item in 0..100_000 {
        out.send(item, item, item).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_source_waits_for_a_callback_that_has_fallen_behind() {
    let rig = Rig::default();
    let run = Pipeline::new(never_acks()).to(rig.store()).run();
    tokio::time::timeout(secs(1), run).await.unwrap_err();
    assert!((4096..8192).contains(&rig.rows().len()));
}

#[steadline::source(on_item_failure = skip)]
async fn only_rejects(#[output] out: &mut steadline::Output<u64>) -> std::io::Result<()> {
    let mut out = out.track(|_: Vec<u64>, _| std::future::pending::<std::io::Result<()>>());
    for token in 0..100_000 {
        out.reject("?", "malformed", token).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn rejected_records_wait_for_the_callback_too() {
    let mut job =
        Pipeline::new(only_rejects().max_failures(MaxFailures::DEFAULT.in_a_row(u64::MAX)))
            .to(Rig::default().store());
    let monitor = job.monitor();
    tokio::time::timeout(secs(1), job.run()).await.unwrap_err();
    assert!((4096..8192).contains(&monitor.report().nodes()[0].skipped));
}
