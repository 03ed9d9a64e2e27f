//! Pipelines that split and meet.

use steadline::Settlement::{Abandoned, Settled};
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{Defaults, OnItemFailure, Pipeline, Rate, RunErrorKind};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_merge_keeps_each_sides_order() {
    let rig = Rig::default();
    let merged = numbers(2000).merge(Pipeline::iter(5000..7000));
    let report = rig.run(merged).await.unwrap();

    let (low, high): (Vec<_>, Vec<_>) = rig.rows().into_iter().partition(|&row| row < 5000);
    assert_eq!((low, high), (upto(2000), (5000..7000).collect()));
    assert_eq!(counts(&report, "merge"), [4000, 4000, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_side_does_not_starve_the_other() {
    let merged = Pipeline::iter(std::iter::repeat(0)).merge(Pipeline::iter([7]));
    let seen = merged.filter(|&item| item == 7).take(1).collect().await;
    assert_eq!(seen.unwrap(), [7]);
}

#[tokio::test(start_paused = true)]
async fn a_broadcast_item_is_settled_once_every_branch_has_written_it() {
    let (rig, slow) = (
        Rig::default(),
        Rig::with_sink(Faults::new().latency(ms(100))),
    );
    let [first, second] = Pipeline::new(rig.feed(3)).broadcast();
    let job = first.to(rig.store()).and(second.to(slow.store()));
    let report = rig.finish(job).await.unwrap();

    assert_eq!((rig.rows(), slow.rows()), (upto(3), upto(3)));
    assert_eq!(rig.seen.tokens.timeline(|it| it.0), "0@100 1@200 2@300");
    assert_eq!(counts(&report, "broadcast"), [3, 3, 0, 0, 0]);
    assert_eq!(counts(&report, "store#2"), [3, 3, 0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_branch_missed_is_not_settled() {
    let (rig, broken) = (
        Rig::default(),
        Rig::with_sink(Faults::new().poison([5], Fatal)),
    );
    let [first, second] = Pipeline::new(rig.feed(10_000)).broadcast();
    let job = first.to(rig.store()).and(second.to(broken.store()));
    let error = rig.finish(job).await.unwrap_err();

    assert_eq!((error.node(), error.index()), ("store#2", Some(5)));
    assert_eq!(rig.tokens(Settled), upto(5));
    assert_eq!(rig.tokens(Abandoned)[0], 5);
    assert!(error.report().node("feed").unwrap().read < 10_000);
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_is_left_out_stops_the_run_before_it_reads() {
    let rig = Rig::default();
    let [first, _forgotten] = Pipeline::new(rig.feed(3)).broadcast();
    let error = rig.run(first).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.node()),
        (RunErrorKind::Options, "broadcast")
    );
    assert_eq!(rig.resource(FEED), "");

    let mut routes = numbers(3).route();
    let (low, high) = (routes.when(|&item| item < 1), routes.otherwise());
    for branch in [low, high] {
        assert_eq!(rig.run(branch).await.unwrap_err().node(), "route");
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_takes_the_first_route_that_fits() {
    let [small, even, rest] = [(); 3].map(|()| Rig::default());
    let mut routes = Pipeline::new(rest.feed(8)).route();
    let job = (routes.when(|&item| item < 3).to(small.store()))
        .and(routes.when(|item| item % 2 == 0).to(even.store()))
        .and(routes.otherwise().to(rest.store()));
    rest.finish(job).await.unwrap();

    assert_eq!(
        [small.rows(), even.rows(), rest.rows()],
        [vec![0, 1, 2], vec![4, 6], vec![3, 5, 7]]
    );
    assert_eq!(rest.tokens(Settled), upto(8));
}

#[tokio::test(start_paused = true)]
async fn an_item_with_no_route_fails_the_run() {
    let rig = Rig::default();
    let low = Pipeline::new(rig.feed(5)).route().when(|&item| item < 3);
    let error = rig.run(low).await.unwrap_err();

    assert_eq!(
        (error.kind(), error.index()),
        (RunErrorKind::Unrouted, Some(3))
    );
    assert_eq!(
        error.to_string(),
        "`route` has no branch for item 3; add `.otherwise()` to take the rest"
    );
    assert_eq!((rig.rows(), rig.tokens(Settled)), (upto(3), upto(3)));
}

#[tokio::test(start_paused = true)]
async fn take_ends_an_endless_input_and_gives_back_what_was_read_ahead() {
    let rig = Rig::default();
    let first = Pipeline::new(rig.feed(u64::MAX)).then(rig.echo()).take(3);
    let report = rig.run(first).await.unwrap();

    assert_eq!((rig.rows(), rig.tokens(Settled)), (upto(3), upto(3)));
    let unsettled: u64 = report.nodes().iter().map(|node| node.unsettled).sum();
    assert!(rig.tokens(Abandoned).len() as u64 >= unsettled);
    assert!(!report.stopped());
    assert_eq!(rig.resource(STORE), "open@0 close@0");
    assert!(numbers(5).take(0).collect().await.unwrap().is_empty());
    assert_eq!(numbers(2).take(5).collect().await.unwrap(), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn take_in_one_branch_leaves_the_other_whole() {
    let (all, sample) = (Rig::default(), Rig::default());
    let [first, second] = numbers(5000).broadcast();
    let job = (first.to(all.store())).and(second.then(sample.echo()).take(2).to(sample.store()));
    all.finish(job).await.unwrap();
    assert_eq!((all.rows(), sample.rows()), (upto(5000), upto(2)));

    let [first, second] = numbers(u64::MAX).broadcast();
    let both = first.take(1).merge(second.take(2)).collect().await.unwrap();
    assert_eq!(both.len(), 3);
}

#[test]
fn a_job_draws_itself_with_each_nodes_policy() {
    let rig = Rig::default();
    let echo = rig.echo().circuit_breaker(pause_after(3)).concurrency(8);
    let echo = echo
        .rate_limit(Rate::per_second(50))
        .dead_letters(rig.review());
    let [first, second] = Pipeline::new(rig.feed(1)).then(echo).broadcast();
    let odd_name = rig.store().name("a \"b\" <c>");
    let job = (first.to(rig.bulk(500)))
        .and(second.to(odd_name.on_item_failure(OnItemFailure::Skip)))
        .defaults(Defaults::new().timeout(secs(2)));

    assert_eq!(
        job.mermaid(),
        r#"flowchart LR
    n0(["<b>feed</b>"])
    n1["<b>echo</b><br>item retry 3<br>breaker pauses after 3<br>timeout 2s<br>rate limit 50/1s<br>concurrency 8"]
    n0 --> n1
    n2[("<b>review</b>")]
    n1 -. dead letters .-> n2
    n3["<b>broadcast</b>"]
    n1 --> n3
    n4[("<b>bulk</b><br>batch 500")]
    n3 --> n4
    n5[("<b>a #34;b#34; #60;c#62;</b><br>skips failures")]
    n3 --> n5
"#
    );
}

#[tokio::test(start_paused = true)]
async fn take_lets_a_slow_write_upstream_end() {
    for calls in [1, 2] {
        let rig = Rig::new(Faults::new().latency(secs(60)));
        let first = numbers(9).then(rig.post().concurrency(calls)).take(1);
        let report = rig.run(first).await.unwrap();
        assert_eq!(
            (rig.rows(), report.node("post").unwrap().unknown),
            (vec![0], 0)
        );
    }
}
