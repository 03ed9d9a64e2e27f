//! A handle changes a running job's limits, and pauses it.

use std::sync::mpsc;
use std::sync::{Mutex, PoisonError};

use steadline::Verdict::{Permanent, Transient};
use steadline::testing::Faults;
use steadline::{
    Concurrency, Control, Job, NodeState, Pipeline, Quota, Rate, Report, RunError, RunErrorKind,
    transform,
};
use tokio::time::sleep;

use crate::rig::*;

async fn operate(
    rig: &Rig,
    mut job: Job,
    operator: impl AsyncFnOnce(Control),
) -> Result<Report, RunError> {
    let control = job.control();
    tokio::join!(rig.finish(job), operator(control)).0
}

/// Pauses the job between these two times, in milliseconds.
fn pause(from: u64, to: u64) -> impl AsyncFnOnce(Control) {
    async move |control| {
        sleep(ms(from)).await;
        control.pause();
        sleep(ms(to - from)).await;
        control.resume();
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_lets_calls_end_and_starts_no_other() {
    for (calls, timeline) in [
        (1, "0@0 1@100 2@1000 3@1100 4@1200 5@1300"),
        (2, "0@0 1@0 2@100 3@100 4@1000 5@1000"),
    ] {
        let rig = Rig::new(Faults::new().latency(ms(100)));
        let job = numbers(6)
            .then(rig.echo().concurrency(calls))
            .to(rig.store());
        operate(&rig, job, pause(150, 1000)).await.unwrap();
        assert_eq!((&*rig.calls(), rig.rows()), (timeline, upto(6)));
        assert_eq!(rig.seen.rows.timed()[calls].1, ms(1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_can_start_paused_and_its_report_says_so() {
    let rig = Rig::default();
    let mut job = numbers(2).then(rig.echo()).to(rig.store());
    let monitor = job.monitor();
    job.control().pause();
    let report = operate(&rig, job, async |another| {
        sleep(secs(5)).await;
        assert_eq!(monitor.report().nodes()[1].state, NodeState::Paused);
        another.resume();
    });
    assert_eq!(report.await.unwrap().nodes()[1].paused, secs(5));
    assert_eq!(rig.calls(), "0@5000 1@5000");
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_max_pause_and_a_deadline_and_costs_no_item() {
    for calls in [1, 4] {
        // The service is still down for a moment when the job goes on.
        let rig = Rig::new(Faults::new().down(ms(0)..secs(3602)));
        let echo = (rig.echo().concurrency(calls).deadline(secs(30)))
            .circuit_breaker(pause_after(1))
            .dead_letters(rig.review());
        let job = numbers(8).then(echo).to(rig.store());
        operate(&rig, job, pause(50, 3_600_000)).await.unwrap();
        assert_eq!((rig.rows(), rig.letters()), (upto(8), vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_through_a_shutdown_and_settles_nothing() {
    let rig = Rig::default();
    let mut job = Pipeline::new(rig.feed(3)).then(rig.echo()).to(rig.store());
    job.control().pause();
    let error = job.run_until(sleep(secs(1)), secs(5)).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::OutOfGrace);
    assert_eq!(rig.calls(), "");
    assert_eq!(rig.tokens(steadline::Settlement::Settled), [0; 0]);
}

#[transform(blocking, concurrency = 2)]
fn gated(item: &u64, began: &Log<u64>, gate: &Mutex<mpsc::Receiver<()>>) -> u64 {
    began.push(*item);
    _ = gate.lock().unwrap_or_else(PoisonError::into_inner).recv();
    *item
}

#[tokio::test]
async fn the_threads_of_a_blocking_node_take_no_next_item_in_a_pause() {
    let (rig, began, (open, gate)) = (Rig::default(), Log::default(), mpsc::channel());
    let mut job = (numbers(50).then(gated(began.clone(), Mutex::new(gate)))).to(rig.store());
    let monitor = job.monitor();
    let report = operate(&rig, job, async |control| {
        while began.values().len() < 2 {
            sleep(ms(1)).await;
        }
        control.pause();
        drop(open);
        while monitor.report().nodes()[1].delivered < 2 {
            sleep(ms(1)).await;
        }
        assert_eq!(began.values().len(), 2);
        control.resume();
    });
    report.await.unwrap();
    assert_eq!(rig.rows(), upto(50));
}

#[tokio::test(start_paused = true)]
async fn concurrency_rises_from_one_and_falls_again() {
    let rig = Rig::new(Faults::new().latency(ms(100)));
    let job = numbers(10).then(rig.echo()).to(rig.store());
    let report = operate(&rig, job, async |control| {
        sleep(ms(150)).await;
        control.concurrency("echo", 3).unwrap();
        sleep(ms(200)).await;
        control.concurrency("echo", 1).unwrap();
    });
    report.await.unwrap();
    assert_eq!(
        rig.calls(),
        "0@0 1@100 2@200 3@200 4@200 5@300 6@300 7@300 8@400 9@500"
    );
    assert_eq!(
        (rig.rows(), &*rig.resource(ECHO)),
        (upto(10), "open@0 close@600")
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_follows_a_higher_concurrency_and_auto_can_take_over() {
    for (calls, most) in [(500.into(), 1_500), (Concurrency::AUTO, 3_000)] {
        let rig = Rig::new(Faults::new().latency(ms(100)));
        let job = numbers(5_000)
            .then(rig.echo().concurrency(2))
            .to(rig.store());
        let report = operate(&rig, job, async |control| {
            sleep(ms(50)).await;
            control.concurrency("echo", calls).unwrap();
        });
        let found = report.await.unwrap().nodes()[1].concurrency;
        assert_eq!(found.is_some(), calls == Concurrency::AUTO);
        assert!(rig.now() < most, "{}", rig.now());
        assert_eq!(rig.rows(), upto(5_000));
    }
}

#[tokio::test(start_paused = true)]
async fn any_series_of_changes_amid_failures_gives_each_item_one_outcome() {
    for seed in 0..20 {
        let faults = Faults::new().latency(ms(10)).poison([7, 150], Permanent);
        let rig = Rig::new(faults.randomly(0.2, seed, Transient));
        let job = (numbers(300).then(rig.echo().dead_letters(rig.review()))).to(rig.store());
        let report = operate(&rig, job, async |control| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..60 {
                sleep(ms(random.u64(1..80))).await;
                // The job may have finished.
                match random.u8(..6) {
                    0 => control.pause(),
                    1 => _ = control.concurrency("echo", random.usize(1..20)),
                    2 => _ = control.concurrency("echo", Concurrency::auto(random.usize(1..20))),
                    3 => _ = control.rate_limit("echo", Rate::per_second(random.u32(1..500))),
                    _ => control.resume(),
                }
            }
            control.resume();
        });
        report.await.unwrap();
        let mut outcomes = [rig.rows(), rig.letters()].concat();
        outcomes.sort_unstable();
        assert_eq!(outcomes, upto(300), "seed {seed}");
        assert!(rig.rows().is_sorted() && rig.letters().contains(&7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_set_raised_at_once_and_lifted() {
    let rig = Rig::new(Faults::new().latency(ms(10)));
    let job = numbers(7).then(rig.echo()).to(rig.store());
    let report = operate(&rig, job, async |control| {
        sleep(ms(15)).await;
        control.rate_limit("echo", Rate::per_minute(1)).unwrap();
        sleep(ms(985)).await;
        control.rate_limit("echo", Rate::per_second(10)).unwrap();
        sleep(ms(150)).await;
        control.rate_limit("echo", None).unwrap();
    });
    report.await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@10 2@20 3@1000 4@1100 5@1150 6@1160");
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_raised_at_once_and_keeps_its_other_limits() {
    let (rig, quota) = (
        Rig::default(),
        Quota::new().calls(Rate::per_minute(1)).budget(5),
    );
    let job = numbers(9).then(rig.echo().quota(&quota)).to(rig.store());
    let result = operate(&rig, job, async |control| {
        sleep(secs(1)).await;
        let faster = Quota::new().calls(Rate::per_second(100));
        control.quota("echo", &faster).unwrap();
    });
    assert_eq!(result.await.unwrap_err().kind(), RunErrorKind::OverBudget);
    assert!(rig.now() < 1_100, "{}", rig.calls());
    assert_eq!(rig.rows(), upto(5));
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_is_lowered_below_an_items_cost_slows_it_and_does_not_fail_it() {
    for quota in [Quota::new(), Quota::new().units(Rate::per_second(1_000))] {
        let rig = Rig::new(Faults::new().latency(ms(100)));
        let echo = rig
            .echo()
            .quota(&quota)
            .cost(|_| 50)
            .dead_letters(rig.review());
        let report = operate(
            &rig,
            numbers(4).then(echo).to(rig.store()),
            async |control| {
                sleep(ms(75)).await;
                let slower = Quota::new().units(Rate::per_second(10));
                control.quota("echo", &slower).unwrap();
            },
        );
        report.await.unwrap();
        assert_eq!(rig.rows(), upto(4));
        assert!(rig.now() >= 15_000, "{}", rig.calls());
    }
}

struct Alone;

impl steadline::Sink for Alone {
    type Item = u64;

    async fn write(&mut self, _: &u64, _: &steadline::Context) -> Result<(), steadline::Failure> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_cannot_work_is_refused_in_the_words_of_the_start() {
    let rig = Rig::new(Faults::new().latency(ms(100)));
    let echo = rig.echo().window(4);
    let mut job = (Pipeline::new(rig.feed(3)).then(echo)).to(steadline::Node::sink("alone", Alone));
    let early = job.control().concurrency("echo", 2).unwrap_err();
    assert_eq!(early.to_string(), "the job is not running");
    let report = operate(&rig, job, async |it| {
        sleep(ms(50)).await;
        for (result, words) in [
            (
                it.concurrency("ecko", 2),
                "no node `ecko`; it has `feed`, `echo`, `alone`",
            ),
            (it.concurrency("feed", 2), "only a transform or a sink"),
            (
                it.concurrency("echo", 0),
                "`concurrency` must be at least 1",
            ),
            (it.concurrency("echo", usize::MAX), "at most 1,000,000"),
            (it.concurrency("echo", 5), "`window` must be at least"),
            (it.concurrency("alone", 2), "implements `fork`"),
            (it.rate_limit("echo", Rate::per_second(0)), "a rate of zero"),
            (
                it.quota("echo", &Quota::new().budget(1)),
                "gives it no `quota`",
            ),
        ] {
            let error = result.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    });
    report.await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@100 2@200");
}
