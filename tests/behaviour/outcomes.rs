//! A batch whose items each have a key and an outcome of their own.

use std::io;

use steadline::Verdict::{self, *};
use steadline::{
    BatchSink, BatchSinkNode, Context, Failure, Key, Marked, MaxFailures, Node, Pipeline,
    Settlement, WritePolicy,
};

use crate::rig::*;

/// Gives every batch these outcomes. Equal neighbours share one failure.
struct Mixed(Vec<Option<Verdict>>, Log<Key>);

impl BatchSink for Mixed {
    type Item = u64;

    async fn write(&mut self, batch: &[u64], cx: &Context) -> Result<(), Failure> {
        cx.keys().for_each(|key| self.1.push(key));
        if batch.len() == 1 {
            assert_eq!(cx.keys().next(), Some(cx.key()));
        }
        let runs = self.0.chunk_by(PartialEq::eq);
        Failure::per_item(runs.flat_map(|run| vec![outcome(run[0]); run.len()]))
    }
}

fn outcome(verdict: Option<Verdict>) -> Result<(), Failure> {
    verdict.map_or(Ok(()), |it| {
        Err(Marked::new(io::Error::other("no"), it).into())
    })
}

fn mixed(outcomes: &[Option<Verdict>]) -> BatchSinkNode<Mixed> {
    let sink = Mixed(outcomes.to_vec(), Log::default());
    Node::batch_sink("mixed", outcomes.len(), sink)
}

#[tokio::test(start_paused = true)]
async fn only_the_items_that_failed_are_dead_lettered_each_with_its_verdict() {
    let rig = Rig::default();
    let sink = mixed(&[None, Some(Permanent), None, Some(Unknown), Some(Unknown)]);
    let sink = sink.max_failures(MaxFailures::new(6).in_a_row(1));
    let job = Pipeline::new(rig.feed(10)).to(sink.dead_letters(rig.review()));
    let report = rig.finish(job).await.unwrap();

    let letters = rig.seen.letters.values();
    assert!(letters.iter().all(|letter| letter.index == letter.item));
    let verdicts: Vec<_> = letters.iter().map(|letter| letter.verdict).collect();
    // A write in doubt is recorded at once, and the others wait for a later success.
    assert_eq!(rig.letters(), [3, 4, 8, 9, 1, 6]);
    assert_eq!(verdicts, [&[Unknown; 4][..], &[Permanent; 2]].concat());
    assert_eq!(counts(&report, "mixed"), [10, 4, 0, 6, 0]);
    assert_eq!(report.node("mixed").unwrap().unknown, 4);
    assert_eq!(rig.tokens(Settlement::Settled), upto(10));
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_settles_what_was_written_and_reports_the_write_in_doubt() {
    let rig = Rig::default();
    let sink = mixed(&[None, Some(Permanent), None, Some(Unknown)]);
    let error = rig.finish(Pipeline::new(rig.feed(4)).to(sink)).await;

    let error = error.unwrap_err();
    assert_eq!((error.verdict(), error.index()), (Unknown, Some(3)));
    assert_eq!(rig.tokens(Settlement::Settled), [0, 2]);
    assert_eq!(rig.tokens(Settlement::Abandoned), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn outcomes_that_are_not_as_many_as_the_items_fail_them_all() {
    let rig = Rig::default();
    let sink = mixed(&[None, Some(Permanent)]).batch(3);
    let error = rig.finish(Pipeline::new(rig.feed(3)).to(sink)).await;

    assert_eq!(error.unwrap_err().verdict(), Unknown);
    assert_eq!(rig.tokens(Settlement::Abandoned), upto(3));
}

#[tokio::test(start_paused = true)]
async fn a_write_is_repeated_whole_only_if_no_item_of_it_may_have_landed() {
    for (outcomes, attempts, verdict) in [
        ([None, Some(Refused)], 1, Unknown),
        ([None, Some(Permanent)], 1, Unknown),
        ([Some(Refused), Some(Transient)], 1, Unknown),
        ([Some(Refused), Some(Fatal)], 1, Fatal),
        ([Some(Permanent), Some(Refused)], 4, Exhausted),
    ] {
        let write = async || Failure::per_item(outcomes.map(outcome));
        let error = WritePolicy::new().call(write).await.unwrap_err();
        assert_eq!((error.attempts(), error.verdict()), (attempts, verdict));
    }
}

#[tokio::test(start_paused = true)]
async fn an_items_key_does_not_depend_on_its_batch() {
    let keys = async |batch| {
        let (rig, keys) = (Rig::default(), Log::default());
        let sink = Node::batch_sink("mixed", batch, Mixed(Vec::new(), keys.clone()));
        let job = Pipeline::new(rig.feed(5)).to(sink.at_least_once());
        rig.finish(job).await.unwrap();
        keys.values()
    };
    let mut alone = keys(1).await;
    assert_eq!(keys(3).await, alone);
    alone.sort_unstable();
    alone.dedup();
    assert_eq!(alone.len(), 5);
}
