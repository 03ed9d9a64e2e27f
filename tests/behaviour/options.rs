//! Options at run time: their precedence, and the one validation.

use std::future::ready;

use steadline::Verdict::{Broken, Refused, Transient};
use steadline::testing::{Fault, Faults};
use steadline::{
    Backoff, CircuitBreaker, Defaults, ItemRetry, Marked, NodeRestart, Pipeline, Rate,
    RunErrorKind, transform,
};

use crate::rig::*;

#[transform(item_retry(retries = 2, jitter = none), timeout = "2s", circuit_breaker(failures = 9))]
async fn written(item: &u64, faults: &Faults) -> Result<u64, Marked> {
    faults.call(*item, ready(*item)).await
}

#[transform(circuit_breaker(failures = 9), timeout = "2s", item_retry(jitter = none, retries = 2))]
async fn reordered(item: &u64, faults: &Faults) -> Result<u64, Marked> {
    faults.call(*item, ready(*item)).await
}

fn hanging() -> Rig {
    Rig::new(Faults::new().poison([0], Fault::Hang))
}

fn defaults() -> Defaults {
    let retry = retries(1).backoff(Backoff::constant(ms(50)));
    Defaults::new().item_retry(retry).timeout(secs(1))
}

#[tokio::test(start_paused = true)]
async fn later_wins_among_built_in_pipeline_attribute_and_method() {
    let rig = hanging();
    rig.run(numbers(1).then(rig.echo()).defaults(defaults()))
        .await
        .unwrap_err();
    assert_eq!(rig.calls(), "0@0 0@1050");

    let rig = hanging();
    rig.run(
        numbers(1)
            .defaults(defaults())
            .then(written(rig.service.clone())),
    )
    .await
    .unwrap_err();
    assert_eq!(rig.calls(), "0@0 0@2050 0@4100");

    let rig = hanging();
    let node = written(rig.service.clone()).item_retry(3).timeout(secs(3));
    rig.run(numbers(1).then(node).defaults(defaults()))
        .await
        .unwrap_err();
    assert_eq!(rig.calls(), "0@0 0@3050 0@6100 0@9150");
}

#[tokio::test(start_paused = true)]
async fn the_order_in_which_options_are_written_does_not_matter() {
    let rig = hanging();
    rig.run(numbers(1).then(written(rig.service.clone())))
        .await
        .unwrap_err();
    let other = hanging();
    other
        .run(numbers(1).then(reordered(other.service.clone())))
        .await
        .unwrap_err();
    assert_eq!([rig.calls(), other.calls()], ["0@0 0@2200 0@4600"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_node_can_turn_a_default_off() {
    let rig = Rig::new(Faults::new().latency(secs(9)).poison([0], Transient));
    let echo = rig
        .echo()
        .item_retry(ItemRetry::OFF)
        .node_restart(NodeRestart::OFF)
        .timeout(None);
    rig.run(numbers(1).then(echo).defaults(defaults().node_restart(3)))
        .await
        .unwrap_err();
    assert_eq!((&*rig.calls(), rig.now()), ("0@0", 9000));
}

#[tokio::test(start_paused = true)]
async fn a_node_can_decline_a_breaker() {
    let rig = Rig::new(Faults::new().fail([0], 1, Transient));
    let echo = rig.echo().circuit_breaker(pause_after(1));
    let defaults = defaults().circuit_breaker(pause_after(1));
    let pipeline = numbers(1).then(echo.no_circuit_breaker());
    rig.run(pipeline.defaults(defaults)).await.unwrap();
    assert_eq!((&*rig.calls(), &*rig.breaker()), ("0@0 0@50", ""));
}

#[tokio::test(start_paused = true)]
async fn defaults_that_are_given_twice_add_up() {
    let rig = Rig::new(Faults::new().fail([0], 1, Broken).fail([0], 2, Transient));
    let first = Defaults::new()
        .item_retry(retries(1))
        .node_restart(restarts(1));
    let job = numbers(1).defaults(first).then(rig.echo()).to(rig.store());
    rig.finish(job.defaults(Defaults::new().item_retry(2)))
        .await
        .unwrap();
    assert_eq!(rig.calls(), "0@0 0@1000 0@1100 0@1200");
}

#[tokio::test(start_paused = true)]
async fn a_default_breaker_is_separate_for_each_transform() {
    let rig = Rig::new(Faults::new().fail([0], 1, Transient));
    let other = Rig::new(Faults::new().latency(ms(10)).fail([0], 1, Transient));
    let defaults = Defaults::new()
        .item_retry(retries(1))
        .circuit_breaker(pause_after(1));
    rig.run(
        numbers(1)
            .then(rig.echo())
            .then(other.echo())
            .defaults(defaults),
    )
    .await
    .unwrap();

    assert_eq!(
        rig.breaker(),
        "open@0 probing@1000 closed@1000 open@1010 probing@2010 closed@2020"
    );
}

#[tokio::test(start_paused = true)]
async fn defaults_pass_over_sources_and_sinks() {
    let rig = Rig {
        source: Faults::new().latency(secs(5)),
        ..Rig::with_sink(Faults::new().latency(secs(5)).fail([0], 1, Refused))
    };
    let everything = defaults().node_restart(3).circuit_breaker(pause_after(1));
    let error = rig
        .run(Pipeline::new(rig.feed(1)).defaults(everything))
        .await
        .unwrap_err();

    assert_eq!((error.node(), error.verdict()), ("store", Refused));
    assert_eq!((&*timeline(&rig.sink), &*rig.breaker()), ("0@5000", ""));
}

struct Unique(u64);

#[transform(item_retry = off)]
async fn consume(item: Unique, faults: &Faults) -> Result<u64, Marked> {
    faults.call(item.0, ready(item.0)).await
}

#[tokio::test(start_paused = true)]
async fn an_item_that_cannot_be_kept_passes_over_defaults_and_refuses_a_retry() {
    let rig = Rig::new(Faults::new().poison([0], Transient));
    let pipeline = Pipeline::iter([Unique(0)]).then(consume(rig.service.clone()));
    let error = rig
        .run(pipeline.defaults(defaults().node_restart(3)))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), &*rig.calls()), (RunErrorKind::Failed, "0@0"));

    let error = consume(Faults::new())
        .item_retry(1)
        .call(Unique(0))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::Options);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_cannot_work_is_refused_before_anything_is_opened_or_read() {
    let rig = Rig::default();
    let feed = || Pipeline::new(rig.feed(1));
    let with = |echo| feed().then(echo).to(rig.store());
    let breaking = |breaker: CircuitBreaker| with(rig.echo().circuit_breaker(breaker));
    let shrinking = Backoff::exponential(secs(1)).factor(0.5);
    let not_a_number = Backoff::exponential(secs(1)).factor(f64::NAN);
    let capped = Backoff::linear(secs(2)).max(secs(1));
    for (job, names) in [
        (with(rig.echo().concurrency(0)), "`concurrency`"),
        (with(rig.echo().concurrency(usize::MAX)), "`concurrency`"),
        (with(rig.echo().window(0)), "`window`"),
        (with(rig.echo().window(2).concurrency(3)), "`window`"),
        (with(rig.echo().rate_limit(Rate::per_second(0))), "rate"),
        (with(rig.echo().rate_limit(Rate::new(1, ms(0)))), "period"),
        (with(rig.echo().timeout(ms(0))), "`timeout`"),
        (
            with(rig.echo().item_retry(retries(1).backoff(shrinking))),
            "`factor`",
        ),
        (
            with(rig.echo().node_restart(restarts(1).backoff(not_a_number))),
            "`factor`",
        ),
        (
            with(rig.echo().node_retry(node_retries(1).backoff(capped))),
            "`max`",
        ),
        (
            with(rig.echo().node_restart(restarts(1).reset_after(0))),
            "`reset_after`",
        ),
        (breaking(fail_after(0)), "`failures`"),
        (breaking(fail_after(1).failure_rate(50.0)), "`failure_rate`"),
        (breaking(fail_after(1).probes(0)), "`probes`"),
        (breaking(pause_after(1).max_pause(ms(999))), "`max_pause`"),
        (
            with(rig.echo()).defaults(Defaults::new().timeout(ms(0))),
            "`timeout`",
        ),
        (feed().to(rig.bulk(0)), "`batch`"),
        (feed().to(rig.bulk(1).batch(0)), "`batch`"),
        (feed().batch(0, ms(1)).flatten().to(rig.store()), "`batch`"),
    ] {
        let error = rig.finish(job).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::Options);
        assert!(error.to_string().contains(names), "{error}");
    }
    assert_eq!((&*rig.resource(FEED), &*timeline(&rig.source)), ("", ""));
}

#[tokio::test(start_paused = true)]
async fn the_largest_values_work() {
    let forever = std::time::Duration::MAX;
    let rig = Rig::new(Faults::new().latency(ms(1)).fail([0], 2, Transient));
    let breaker = pause_after(2)
        .max_pause(forever)
        .sample(forever)
        .failure_rate(1.0);
    let echo = rig
        .echo()
        .item_retry(u32::MAX)
        .timeout(forever)
        .window(usize::MAX);
    let pipeline = numbers(3).then(echo.concurrency(1).circuit_breaker(breaker));
    let job = pipeline.to(rig.bulk(usize::MAX).linger(forever));
    job.run_until(tokio::time::sleep(ms(1)), forever)
        .await
        .unwrap();
    assert_eq!(rig.rows(), upto(3));
}
