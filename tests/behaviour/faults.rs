//! `steadline::testing` itself.

use std::cell::Cell;
use std::future::ready;

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults, Recorder};
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_scripts_of_an_item_follow_each_other_and_only_a_lost_reply_reaches_the_dependency() {
    let faults = Faults::new()
        .fail([3, 7], 2, Refused)
        .fail([3], 1, Fault::LoseReply);
    let applied = Cell::new(0);
    let mut seen = Vec::new();
    for item in [3, 3, 3, 3, 7, 5] {
        let result = faults
            .call(item, async { applied.set(applied.get() + 1) })
            .await;
        seen.push((result.err().map(|error| error.verdict()), applied.get()));
    }
    let refused = Some(Refused);
    assert_eq!(
        seen,
        [
            (refused, 0),
            (refused, 0),
            (Some(Transient), 1),
            (None, 2),
            (refused, 2),
            (None, 3)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_includes_its_start_and_not_its_end_and_the_first_rule_wins() {
    let faults = Faults::new()
        .down(secs(1)..secs(3))
        .during(secs(2)..secs(4), Fatal);
    for _ in 0..5 {
        _ = faults.call(0, ready(())).await;
        sleep(secs(1)).await;
    }
    let given: Vec<_> = faults.calls().iter().map(|call| call.fault).collect();
    let expected = [None, Some(Refused), Some(Refused), Some(Fatal), None];
    assert_eq!(given, expected.map(|it| it.map(Fault::Fail)));
}

async fn chosen(share: f64, seed: u64, items: impl Iterator<Item = u64>) -> Vec<u64> {
    let (faults, mut failed) = (Faults::new().randomly(share, seed, Transient), Vec::new());
    for item in items {
        failed.extend(faults.call(item, ready(())).await.is_err().then_some(item));
    }
    failed.sort_unstable();
    failed
}

#[tokio::test]
async fn random_faults_take_their_share_and_depend_on_the_seed_but_not_on_order() {
    let fifth = chosen(0.2, 1, 0..1000).await;
    assert!((160..240).contains(&fifth.len()));
    assert_eq!(fifth, chosen(0.2, 1, (0..1000).rev()).await);
    assert_ne!(fifth, chosen(0.2, 2, 0..1000).await);
    assert_eq!(
        (chosen(0.0, 1, 0..99).await, chosen(1.0, 1, 0..99).await),
        (upto(0), upto(99))
    );
}

#[test]
#[should_panic = "between 0 and 1"]
fn a_share_given_in_percent_is_refused() {
    _ = Faults::new().randomly(5.0, 1, Transient);
}

#[tokio::test(start_paused = true)]
async fn two_recorders_both_get_every_event() {
    let (rig, second) = (
        Rig::new(Faults::new().fail([0], 2, Refused)),
        Recorder::new(),
    );
    rig.run(numbers(1).record(&second).then(rig.echo()))
        .await
        .unwrap();
    assert_eq!(
        (second.events().len(), second.events()),
        (2, rig.seen.events.events())
    );
}

#[steadline::transform(item_retry = off, on_item_failure = skip, circuit_breaker = off)]
async fn through_an_edge(item: &u64, service: &Faults) -> anyhow::Result<()> {
    let call = || service.call(*item, std::future::ready(()));
    Ok(steadline::ReadPolicy::new().call(call).await?)
}

#[tokio::test(start_paused = true)]
async fn a_pipelines_seed_fixes_the_jitter_of_its_edges() {
    let calls = async |seed| {
        let service = Faults::new().poison(0..3, steadline::Verdict::Transient);
        let pipeline = numbers(3).then(through_an_edge(service.clone()));
        pipeline.seed(seed).collect().await.unwrap();
        timeline(&service)
    };
    assert_eq!(calls(1).await, calls(1).await);
    assert_ne!(calls(1).await, calls(2).await);
}
