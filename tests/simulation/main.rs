//! Random pipelines, options, faults and stops, checked against a model of what a run promises.
//!
//! The cases are seeded, and a failing one is shrunk. `STEADLINE_CASES` sets how many there are in
//! all, and `STEADLINE_SEED` chooses others.

mod case;
mod generate;
mod job;
mod journal;
mod model;
mod nodes;
mod options;
mod run;
mod world;

use std::fmt::Debug;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{env, panic, thread};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use steadline::{RunErrorKind, Verdict};

use crate::case::{Case, Fault, Guard, HANG, Outage, Step, Stop};
use crate::generate::Weather;
use crate::journal::{Call, Ending};
use crate::model::{Check, Model, ensure};
use crate::run::run;
use crate::world::Clock;

/// A task that spins keeps the paused clock still, so only the real one can tell.
const STUCK: Duration = Duration::from_secs(60);

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    };
    env::var(name).map_or(default, parse)
}

fn check(case: &Case, clock: Clock, also: fn(&Model<'_>) -> Check) -> Check {
    let folder = case.resumes.then(|| tempfile::tempdir().unwrap());
    let checkpoint = folder.as_ref().map(|it| it.path().join("checkpoint"));
    let checkpoint = checkpoint.unwrap_or_default();
    let explain = |model: &Model<'_>, broken| {
        format!("{broken}\n\n{}\nerror: {:?}", model.journal, model.error())
    };
    let first = run(case, clock, &checkpoint);
    let model = Model::new(case, &first);
    let checked = model.check().and_then(|()| also(&model));
    checked.map_err(|broken| explain(&model, broken))?;
    if case.resumes && !model.has_read_all() {
        let second = run(case, clock, &checkpoint);
        let resumed = Model::new(case, &second);
        (model.check_resume(&resumed)).map_err(|broken| explain(&model, broken))?;
        resumed
            .check()
            .map_err(|broken| explain(&resumed, broken))?;
    }
    Ok(())
}

/// Runs `share` thousandths of the cases, and checks each against the model and `also`.
fn simulate<S: Strategy<Value = Case>>(
    share: u64,
    clock: Clock,
    cases: impl FnOnce() -> S + Send + 'static,
    also: fn(&Model<'_>) -> Check,
) {
    let config = Config {
        cases: (setting("STEADLINE_CASES", 1_000) * share).div_ceil(1_000) as u32,
        rng_seed: RngSeed::Fixed(setting("STEADLINE_SEED", 0)),
        failure_persistence: None,
        max_shrink_iters: 2_000,
        ..Config::default()
    };
    watched(move |starting| {
        let result = TestRunner::new(config).run(&cases(), |case| {
            starting.send(case.clone()).unwrap();
            check(&case, clock, also).map_err(TestCaseError::fail)
        });
        match result {
            Ok(()) => {}
            Err(TestError::Fail(why, case)) => panic!("{why}\n\n{case:?}"),
            Err(aborted) => panic!("{aborted}"),
        }
    });
}

/// Runs the cases on a thread of their own, so that one which never ends can be named.
fn watched<C: Debug + Send + 'static>(run: impl FnOnce(Sender<C>) + Send + 'static) {
    let (starting, started) = channel();
    let runner = thread::spawn(move || run(starting));
    let mut latest = None;
    loop {
        match started.recv_timeout(STUCK) {
            Ok(case) => latest = Some(case),
            Err(RecvTimeoutError::Timeout) => panic!("the run spins or is stuck\n\n{latest:?}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    runner.join().unwrap_or_else(|it| panic::resume_unwind(it));
}

fn in_weather(share: u64, weather: Weather, also: fn(&Model<'_>) -> Check) {
    simulate(share, Clock::Paused, move || generate::chain(weather), also);
}

#[test]
fn promises_hold_when_nothing_fails() {
    in_weather(30, Weather::Fair, |_| Ok(()));
}

#[test]
fn promises_hold_when_items_fail() {
    in_weather(150, Weather::Mixed, |_| Ok(()));
}

#[test]
fn promises_hold_when_anything_fails() {
    in_weather(170, Weather::Foul, |_| Ok(()));
}

#[test]
fn promises_hold_in_graphs() {
    let weathers = || {
        prop_oneof![
            generate::graph(Weather::Fair),
            generate::graph(Weather::Mixed),
            generate::graph(Weather::Foul)
        ]
    };
    simulate(265, Clock::Paused, weathers, |_| Ok(()));
}

#[test]
fn promises_hold_across_a_resume() {
    let resumed = |mut case: Case| {
        // An hour of saves would only make the case slow.
        if case.stop == Stop::Never {
            case.stop = Stop::Drop { at: 60_000 };
        }
        case.resumes = true;
        case
    };
    let weathers = move || {
        let graphs = generate::graph(Weather::Mixed);
        let chains = prop_oneof![
            generate::chain(Weather::Mixed),
            generate::chain(Weather::Foul)
        ];
        prop_oneof![3 => chains, 1 => graphs].prop_map(resumed)
    };
    simulate(50, Clock::Paused, weathers, |_| Ok(()));
}

#[test]
fn promises_hold_on_real_threads() {
    let weathers = || {
        prop_oneof![
            generate::chain(Weather::Mixed),
            generate::chain(Weather::Foul),
            generate::graph(Weather::Mixed)
        ]
    };
    simulate(50, Clock::Real, weathers, |_| Ok(()));
}

#[test]
fn an_outage_shorter_than_max_pause_costs_no_item() {
    in_weather(100, Weather::Outages, no_good_item_is_lost);
}

#[test]
fn dead_letters_alone_cost_no_item_in_an_outage_or_under_throttling() {
    in_weather(80, Weather::Untuned, no_good_item_is_lost);
}

/// One item may be lost, if nothing could bear witness for it: it was the last of its input, or with
/// concurrency 1 the outage ended during a look ahead. No throttle is such a case.
fn no_good_item_is_lost(model: &Model<'_>) -> Check {
    ensure!(model.error().is_none(), "an outage ends the run");
    for node in &model.nodes {
        let lost = Vec::from_iter(node.items.values().filter(|it| !it.last().is_done()));
        let is_excused = match (&lost[..], node.log.transform()) {
            ([], _) => true,
            ([item], Some(transform)) => {
                let is_last = item.index + 1 == node.items.len() as u64;
                let after = |it: &&Call| it.began > item.last().ended;
                let was_passed = node.log.calls.iter().find(after).is_some_and(Call::is_done);
                !matches!(item.last().ending, Ending::Failed(Verdict::Throttled(_)))
                    && (is_last && matches!(transform.guard, Guard::Implied)
                        || was_passed && transform.node.concurrency == 1)
            }
            _ => false,
        };
        ensure!(is_excused, "{} loses {} items", node.log.name, lost.len());
    }
    Ok(())
}

#[test]
fn poison_does_not_end_a_run_with_dead_letters() {
    in_weather(100, Weather::Poison, |model| {
        let Some(error) = model.error() else {
            return Ok(());
        };
        let mut nodes = model.nodes.iter().filter(|it| it.log.name == error.node());
        ensure!(
            error.kind() == RunErrorKind::PausedTooLong
                && nodes.any(|it| model.looks_like_an_outage(it)),
            "poison ends the run"
        );
        Ok(())
    });
}

#[test]
fn a_stalled_sink_stops_a_long_input() {
    /// A link holds up to 1,024 items, and its two ends about as many again.
    const PER_LINK: usize = 3 * 1_024;

    let stalled = |mut case: Case| {
        case.flow.source.items = 50_000;
        // These would multiply the bound, or use up the input.
        (case.flow.steps).retain(|it| {
            !matches!(
                it,
                Step::Batch { .. } | Step::Filter { .. } | Step::Take { .. }
            )
        });
        case.sink.node.script.outage = Some(Outage {
            from: 0,
            lasts: HANG,
            fault: Fault::Hang,
        });
        case.stop = Stop::Drop { at: HANG / 2 };
        case
    };
    let cases = move || generate::chain(Weather::Fair).prop_map(stalled);
    simulate(5, Clock::Paused, cases, |model| {
        let own = |log: &journal::Log| match (log.transform(), log.sink()) {
            (Some(transform), _) => transform.window(),
            (_, Some(sink)) => (sink.node.concurrency + 1) * sink.batch.map_or(1, |it| it.size),
            _ => 0,
        };
        let limit: usize = model.nodes.iter().map(|it| PER_LINK + own(it.log)).sum();
        let most = model.journal.most_alive;
        ensure!(most <= limit, "{most} items are held at once");
        Ok(())
    });
}
