//! A quota of calls and units, and a budget.

use std::time::Duration;

use steadline::Verdict::*;
use steadline::checkpoint::Checkpoint;
use steadline::testing::Faults;
use steadline::{Context, Marked, Pipeline, Quota, Rate, ReadPolicy, RunErrorKind, transform};
use tokio::time::{sleep, timeout};

use crate::journal::Memory;
use crate::resume::input;
use crate::rig::*;

const MINUTE: Duration = secs(60);

fn tokens(item: &u64) -> u64 {
    20 + item * 7919 % 400
}

/// Logs the tokens of each call as it begins.
#[derive(Clone, Default)]
struct Model {
    calls: Log<u64>,
    faults: Faults,
}

impl Model {
    async fn ask(&self, item: u64, tokens: u64) -> Result<(), Marked> {
        self.calls.push(tokens);
        sleep(ms(300 + item % 2000)).await;
        self.faults.call(item, async {}).await
    }

    /// The most calls and tokens in any minute, and the average of each.
    fn use_of_a_minute(&self) -> ([u64; 2], [f64; 2]) {
        let calls = &self.calls.timed();
        let minute = |first: usize| {
            calls[first..]
                .iter()
                .take_while(move |it| it.1 <= calls[first].1 + MINUTE)
        };
        let most = |amount: fn(u64) -> u64| {
            (0..calls.len())
                .map(|it| minute(it).map(|it| amount(it.0)).sum())
                .max()
                .unwrap()
        };
        let minutes = calls[calls.len() - 1].1.div_duration_f64(MINUTE);
        let totals = [calls.len() as u64, calls.iter().map(|it| it.0).sum()];
        (
            [most(|_| 1), most(|it| it)],
            totals.map(|it| it as f64 / minutes),
        )
    }
}

#[transform(concurrency = auto, cost = tokens)]
async fn ask(item: &u64, model: &Model) -> Result<u64, Marked> {
    model.ask(*item, tokens(item)).await.map(|()| *item)
}

#[transform(concurrency = 8, batch = 64, cost = tokens)]
async fn ask_many(items: &[u64], model: &Model) -> Result<Vec<u64>, Marked> {
    model
        .ask(items[0], items.iter().map(tokens).sum())
        .await
        .map(|()| items.to_vec())
}

fn quota(calls: u32, units: u32) -> Quota {
    Quota::new()
        .calls(Rate::per_minute(calls))
        .units(Rate::per_minute(units))
}

fn assert_used_well(model: &Model, limits: [u32; 2]) {
    let (most, average) = model.use_of_a_minute();
    assert!(
        most[0] <= limits[0].into() && most[1] <= limits[1].into(),
        "{most:?} of {limits:?}"
    );
    let shares = [0, 1].map(|it| average[it] / f64::from(limits[it]));
    assert!(shares[0].max(shares[1]) > 0.9, "{shares:?} of {limits:?}");
}

#[tokio::test(start_paused = true)]
async fn two_nodes_pass_neither_limit_and_use_most_of_the_tighter() {
    for limits in [[500, 90_000], [100, 900_000], [5000, 30_000]] {
        let (model, quota) = (Model::default(), quota(limits[0], limits[1]));
        let asked = numbers(3000).then(ask(model.clone()).quota(&quota));
        let all = asked
            .then(ask_many(model.clone()).quota(&quota))
            .collect()
            .await;
        assert_eq!(all.unwrap(), upto(3000));
        assert_used_well(&model, limits);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_a_large_part_of_the_limit_do_not_pass_it() {
    let model = Model::default();
    numbers(300)
        .then(ask(model.clone()).quota(quota(1000, 900)))
        .discard()
        .await
        .unwrap();
    assert!(model.use_of_a_minute().0[1] <= 900);
}

#[transform(concurrency = 64)]
async fn corrects(item: &u64, model: &Model, #[context] cx: &Context) -> Result<(), Marked> {
    model.ask(*item, tokens(item)).await?;
    cx.spent(tokens(item));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_an_estimate_has_too_much_is_given_back() {
    let (model, quota) = (Model::default(), quota(100_000, 90_000));
    numbers(5000)
        .then(corrects(model.clone()).cost(|_| 1000).quota(&quota))
        .discard()
        .await
        .unwrap();
    assert_used_well(&model, [100_000, 90_000]);
    assert_eq!(quota.spent(), (0..5000).map(|it| tokens(&it)).sum::<u64>());
}

#[tokio::test(start_paused = true)]
async fn an_estimate_that_is_too_low_is_made_up_for() {
    let model = Model::default();
    numbers(5000)
        .then(corrects(model.clone()).quota(quota(100_000, 90_000)))
        .discard()
        .await
        .unwrap();
    assert!(model.use_of_a_minute().1[1] < 90_000.0);
}

#[transform(concurrency = 32)]
async fn with_retries(item: &u64, model: &Model) -> anyhow::Result<()> {
    Ok(ReadPolicy::new().call(|| model.ask(*item, 0)).await?)
}

#[tokio::test(start_paused = true)]
async fn an_edges_retries_are_calls() {
    let model = Model {
        faults: Faults::new().fail(0..1000, 2, Transient),
        ..Model::default()
    };
    numbers(1000)
        .then(with_retries(model.clone()).quota(quota(300, 1000)))
        .discard()
        .await
        .unwrap();
    assert_used_well(&model, [300, 1000]);
}

#[tokio::test(start_paused = true)]
async fn an_item_that_could_never_fit_fails_at_once_and_alone() {
    let (model, rig) = (Model::default(), Rig::default());
    let cost = |item: &u64| if *item == 5 { 1001 } else { 1 };
    let node = ask_many(model.clone()).cost(cost).quota(quota(1000, 1000));
    let report = rig
        .run(numbers(10).then(node.dead_letters(rig.review())))
        .await
        .unwrap();

    assert_eq!((rig.rows().len(), rig.letters()), (9, vec![5]));
    assert_eq!(
        rig.seen.letters.values()[0].error.to_string(),
        "it costs 1001 units, and its quota allows 1000 in a whole period"
    );
    assert!(!model.faults.items().contains(&5) && report.elapsed() < secs(10));
}

#[tokio::test(start_paused = true)]
async fn a_budget_ends_the_run_with_nothing_cut_off_and_holds_over_its_resumes() {
    let (store, model, rig) = (Memory::default(), Model::default(), Rig::default());
    let job = |budget| {
        let node = ask(model.clone())
            .cost(|_| 10)
            .quota(Quota::new().budget(budget));
        let asked = input(100).then(node.dead_letters(rig.review()));
        asked
            .to(rig.store())
            .checkpoint(Checkpoint::in_store(store.clone()))
            .run()
    };
    for (budget, done) in [(305, 30), (305, 30), (700, 70)] {
        let error = job(budget).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::OverBudget);
        assert!(
            error
                .to_string()
                .starts_with("`ask` has used up its budget"),
            "{error}"
        );
        assert_eq!(
            (rig.rows(), model.calls.values().len()),
            (upto(done), done as usize)
        );
    }
    job(1000).await.unwrap();
    assert_eq!((rig.rows(), rig.letters()), (upto(100), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_turned_away_costs_no_budget() {
    let model = Model {
        faults: Faults::new().fail(0..10, 2, Refused),
        ..Model::default()
    };
    let node = ask(model).cost(|_| 1).quota(Quota::new().budget(10));
    numbers(10).then(node).discard().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn kills_pass_no_limit_and_forget_no_spending() {
    let (store, model) = (Memory::default(), Model::default());
    let job = || {
        let node = ask(model.clone()).quota(quota(500, 90_000).budget(400_000));
        input(5000)
            .then(node)
            .discard()
            .checkpoint(Checkpoint::in_store(store.clone()))
            .run()
    };
    for seconds in [20, 45, 3, 70] {
        timeout(secs(seconds), job()).await.unwrap_err();
    }
    assert_eq!(job().await.unwrap_err().kind(), RunErrorKind::OverBudget);
    assert_used_well(&model, [500, 90_000]);
    let spent: u64 = model.calls.values().iter().sum();
    assert!((399_000..402_000).contains(&spent), "{spent}");
}

#[tokio::test(start_paused = true)]
async fn copies_on_one_store_share_a_quota() {
    let (store, model) = (Memory::default(), Model::default());
    let copy = |items, delay| {
        let job = Pipeline::iter(0..items).then(ask(model.clone()).quota(quota(500, 90_000)));
        let job = job.discard().store(store.clone());
        async move {
            sleep(delay).await;
            job.await
        }
    };
    tokio::try_join!(
        copy(2000, secs(0)),
        copy(500, secs(70)),
        copy(1000, secs(100))
    )
    .unwrap();
    assert_used_well(&model, [500, 90_000]);
}
