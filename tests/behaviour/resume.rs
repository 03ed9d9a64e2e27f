//! A job with a checkpoint carries on where it left off.

use std::path::PathBuf;
use std::{fs, io};

use steadline::Verdict::*;
use steadline::checkpoint::{Checkpoint, Place};
use steadline::testing::{Fault, Faults};
use steadline::{
    Context, Job, Key, OnItemFailure, Output, Pipeline, Report, RunError, RunErrorKind, sink,
    source,
};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::rig::*;

#[source(on_item_failure = skip)]
async fn counted(#[output] out: &mut Output<u64>, count: u64, malformed: u64) -> io::Result<()> {
    let mut out = out.positions::<u64>()?;
    for item in out.resume_after().map_or(0, |last| last + 1)..count {
        if item == malformed {
            out.reject("?", "malformed", item).await?;
        } else {
            out.send(item, item).await?;
        }
    }
    Ok(())
}

pub(crate) fn input(count: u64) -> Pipeline<u64> {
    Pipeline::new(counted(count, u64::MAX))
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("job.checkpoint")
    }

    pub(crate) async fn run(&self, job: Job) -> Result<Report, RunError> {
        job.checkpoint(self.path()).run().await
    }

    /// The items that a run with nothing wrong reads now.
    pub(crate) async fn rest(&self, count: u64) -> Vec<u64> {
        let rig = Rig::default();
        self.run(input(count).to(rig.store())).await.unwrap();
        rig.rows()
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_job_resumes_at_the_item_that_failed() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([600], Fatal)),
    );
    folder.run(input(1000).to(rig.store())).await.unwrap_err();

    let again = Rig::default();
    let report = folder.run(input(1000).to(again.store())).await.unwrap();
    assert_eq!([rig.rows(), again.rows()].concat(), upto(1000));
    assert_eq!(report.resumed(), Some(600));
    assert!(report.to_string().ends_with("resumed after 600 items"));
}

#[tokio::test(start_paused = true)]
async fn a_stopped_job_resumes_after_what_it_drained() {
    let (folder, rig) = (Folder::new(), Rig::with_sink(Faults::new().latency(ms(10))));
    let job = input(1000).to(rig.store()).checkpoint(folder.path());
    assert!(
        job.run_until(sleep(ms(95)), secs(5))
            .await
            .unwrap()
            .stopped()
    );

    assert!(rig.rows().len() < 1000);
    assert_eq!([rig.rows(), folder.rest(1000).await].concat(), upto(1000));
}

#[tokio::test(start_paused = true)]
async fn a_killed_job_never_resumes_past_an_item_in_backoff() {
    let (folder, rig) = (
        Folder::new(),
        Rig::new(Faults::new().poison([2], Transient)),
    );
    let echo = rig
        .echo()
        .item_retry(retries(1000))
        .concurrency(4)
        .ordered(false);
    let job = input(10).then(echo).to(rig.store());
    let killed = job.checkpoint(Checkpoint::new(folder.path()).every(ms(100)));
    timeout(ms(2050), killed.run()).await.unwrap_err();

    assert_eq!(rig.rows(), [0, 1, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(folder.rest(10).await, (2..10).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn an_item_is_not_done_until_all_its_parts_are() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([149], Fatal)),
    );
    let parts = || {
        input(4)
            .map(|item| Vec::from_iter(item * 50..item * 50 + 50))
            .flatten()
    };
    folder.run(parts().to(rig.store())).await.unwrap_err();

    let again = Rig::default();
    folder.run(parts().to(again.store())).await.unwrap();
    assert_eq!(again.rows(), Vec::from_iter(100..200));
}

#[tokio::test(start_paused = true)]
async fn the_watermark_does_not_stop_inside_a_batch() {
    let (folder, rig) = (Folder::new(), Rig::default());
    let slow = Rig::with_sink(Faults::new().latency(ms(10)).poison([6], Fatal));
    let job = |single: &Rig| {
        let [first, second] = input(12).broadcast();
        let sums = first
            .batch(4, secs(1))
            .map(|batch| batch.iter().sum::<u64>());
        sums.to(rig.store()).and(second.to(single.store()))
    };
    folder.run(job(&slow)).await.unwrap_err();

    let again = Rig::default();
    folder.run(job(&again)).await.unwrap();
    assert_eq!(again.rows(), (4..12).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn items_that_were_rejected_skipped_or_dead_lettered_last_are_not_read_again() {
    let folder = Folder::new();
    let rig = Rig {
        sink: Faults::new().poison([4], Permanent).poison([5], Fatal),
        ..Rig::new(Faults::new().poison([3], Permanent))
    };
    let job = Pipeline::new(counted(7, 2))
        .then(rig.echo().dead_letters(rig.review()))
        .to(rig.store().on_item_failure(OnItemFailure::Skip));
    folder.run(job).await.unwrap_err();
    assert_eq!(folder.rest(7).await, [5, 6]);
}

#[tokio::test(start_paused = true)]
async fn a_finished_job_does_nothing() {
    let (folder, rig) = (Folder::new(), Rig::default());
    assert_eq!(folder.rest(3).await, upto(3));
    let saved = fs::read(folder.path()).unwrap();

    let report = folder.run(input(3).to(rig.store())).await.unwrap();
    assert!(report.already_finished());
    assert_eq!((rig.rows(), rig.resource(STORE)), (vec![], String::new()));
    assert_eq!(fs::read(folder.path()).unwrap(), saved);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_failed_while_closing_only_closes_again() {
    let (folder, again) = (Folder::new(), Rig::default());
    let rig = Rig {
        closes: Faults::new().poison([STORE], Transient),
        ..Rig::default()
    };
    let error = folder.run(input(3).to(rig.store())).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::Close);

    folder.run(input(3).to(again.store())).await.unwrap();
    assert_eq!(
        (again.rows(), again.resource(STORE)),
        (vec![], "open@0 close@0".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_with_state_starts_again_from_the_beginning() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([3], Fatal)),
    );
    folder
        .run(input(100).take(5).to(rig.store()))
        .await
        .unwrap_err();

    let again = Rig::default();
    for _ in 0..2 {
        folder
            .run(input(100).take(5).to(again.store()))
            .await
            .unwrap();
    }
    assert_eq!(again.rows(), upto(5));
}

#[tokio::test(start_paused = true)]
async fn each_merged_source_resumes_at_its_own_position() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([1040], Fatal)),
    );
    let job = |rig: &Rig| {
        input(100)
            .merge(input(100).map(|item| item + 1000))
            .to(rig.store())
    };
    folder.run(job(&rig)).await.unwrap_err();

    let again = Rig::default();
    let report = folder.run(job(&again)).await.unwrap();
    let mut rows = [rig.rows(), again.rows()].concat();
    rows.sort_unstable();
    rows.dedup();
    assert_eq!(rows, (0..100).chain(1000..1100).collect::<Vec<_>>());
    assert_eq!(report.resumed(), Some(200 - again.rows().len() as u64));
    assert!(again.rows().len() < 200);
}

#[sink]
fn note(item: u64, log: &Log<(Key, Place)>, fails: u64, #[context] cx: &Context) -> io::Result<()> {
    log.push((cx.key(), cx.places().next().unwrap()));
    if item == fails {
        Err(io::ErrorKind::InvalidData.into())
    } else {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn keys_and_places_survive_a_resume_and_keys_differ_between_jobs() {
    let logs = [(); 3].map(|()| Log::default());
    let job = |run: usize, fails| {
        let parts = input(3).map(|item| vec![item * 2, item * 2 + 1]).flatten();
        parts.to(note(logs[run].clone(), fails))
    };
    let folder = Folder::new();
    folder.run(job(0, 3)).await.unwrap_err();
    folder.run(job(1, 99)).await.unwrap();
    Folder::new().run(job(2, 99)).await.unwrap();

    let [first, resumed, other] = logs.map(|log| log.values());
    assert_eq!(first[2..], resumed[..2]);
    let ordinals: Vec<_> = resumed.iter().map(|(_, place)| place.ordinal).collect();
    assert_eq!(ordinals, [1, 1, 2, 2]);
    assert_ne!(resumed[0].1, resumed[1].1);
    assert!(
        other
            .iter()
            .all(|(key, _)| first.iter().all(|it| it.0 != *key))
    );
}

#[tokio::test(start_paused = true)]
async fn keeping_originals_gives_no_places_to_a_job_that_has_none() {
    let log = Log::default();
    let items = input(4).keep_original().take(4);
    let job = items.to(note(log.clone(), 99));
    Folder::new().run(job).await.unwrap();
    let parts = Vec::from_iter(log.values().iter().map(|(_, place)| place.part));
    assert_eq!(parts, [None; 4]);
}

async fn refusal(folder: &Folder, job: Job) -> String {
    let before = fs::read(folder.path()).unwrap();
    let error = folder.run(job).await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::Checkpoint);
    assert_eq!(fs::read(folder.path()).unwrap(), before);
    error
        .to_string()
        .replace(&folder.path().display().to_string(), "FILE")
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_cannot_be_trusted_is_refused_and_left_alone() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([6], Fatal)),
    );
    folder.run(input(9).to(rig.store())).await.unwrap_err();
    assert_eq!(
        refusal(&folder, input(9).to(rig.store().name("other"))).await,
        "the checkpoint FILE was made by a job with other nodes (counted, store) than \
         this one (counted, other); delete it to start again"
    );

    let good = fs::read_to_string(folder.path()).unwrap();
    let damaged = "is damaged; restore it, or delete it to start again";
    for (text, problem) in [
        (String::new(), damaged),
        (good[..good.len() - 9].to_owned(), damaged),
        (good.replace(r#""position":5"#, r#""position":7"#), damaged),
        (
            good.replace(r#""format":1"#, r#""format":2"#),
            "has format 2, and this version reads format 1",
        ),
    ] {
        fs::write(folder.path(), text).unwrap();
        let message = refusal(&folder, input(9).to(rig.store())).await;
        assert_eq!(message, format!("the checkpoint FILE {problem}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_run_on_one_checkpoint_is_refused() {
    let (folder, rig) = (
        Folder::new(),
        Rig::with_sink(Faults::new().poison([0], Fault::Hang)),
    );
    let first = tokio::spawn(input(9).to(rig.store()).checkpoint(folder.path()).run());
    sleep(ms(10)).await;
    assert_eq!(
        refusal(&folder, input(9).to(rig.store())).await,
        "the checkpoint FILE is in use by another run"
    );
    first.abort();
    first.await.unwrap_err();
    assert_eq!(folder.rest(9).await, upto(9));
}

#[tokio::test(start_paused = true)]
async fn a_source_with_no_positions_cannot_have_a_checkpoint() {
    let rig = Rig::default();
    let folder = Folder::new();
    for (source, leaves_a_file) in [(numbers(3), false), (Pipeline::new(rig.feed(3)), true)] {
        let error = folder.run(source.to(rig.store())).await.unwrap_err();
        assert_eq!((error.kind(), rig.rows()), (RunErrorKind::Options, vec![]));
        assert!(error.to_string().contains("gives no positions"));
        assert_eq!(folder.path().exists(), leaves_a_file);
    }
}

/// Stored checkpoints must stay readable, and their keys must stay the same.
#[tokio::test(start_paused = true)]
async fn format_1_is_read() {
    let (folder, log) = (Folder::new(), Log::default());
    fs::write(folder.path(), include_str!("stored/format-1.checkpoint")).unwrap();
    folder
        .run(input(4).to(note(log.clone(), 99)))
        .await
        .unwrap();

    let keys: Vec<_> = log
        .values()
        .iter()
        .map(|(key, _)| key.to_string())
        .collect();
    assert_eq!(keys, ["ce4bbe64-6169-8007-bb4a-41ee6d983b53"]);
}

#[tokio::test(start_paused = true)]
async fn gaining_or_losing_a_node_with_state_is_refused() {
    let (folder, rig) = (Folder::new(), Rig::default());
    folder.run(input(9).take(2).to(rig.store())).await.unwrap();
    assert!(
        refusal(&folder, input(9).to(rig.store()))
            .await
            .contains("(counted, store, take)")
    );
}

#[tokio::test(start_paused = true)]
async fn batches_that_always_overlap_do_not_keep_the_watermark_still() {
    let (folder, rig) = (Folder::new(), Rig::new(Faults::new().latency(ms(10))));
    let job = |count| {
        let mut routes = input(count).then(rig.echo()).route();
        let (even, odd) = (routes.when(|item| item % 2 == 0), routes.otherwise());
        // An even batch ends where no odd one does.
        let odd = odd.filter(|&item| item > 5).batch(4, secs(600)).flatten();
        (even.batch(4, secs(600)).flatten().to(rig.store())).and(odd.to(rig.store()))
    };
    let killed = job(10_000).checkpoint(folder.path()).run();
    timeout(ms(10_500), killed).await.unwrap_err();
    assert!(folder.run(job(0)).await.unwrap().resumed() > Some(500));
}

#[source]
fn records(#[output] out: &mut Output<u64>, ids: Vec<u64>, twice: bool) -> io::Result<()> {
    let mut positioned = out.positions::<u64>()?;
    let after = positioned.resume_after().copied();
    for id in ids.into_iter().filter(|&id| Some(id) > after) {
        tokio::runtime::Handle::current().block_on(positioned.send_as(id, id, id))?;
    }
    positioned.blocking_send(100, 100)?;
    drop(positioned);
    if twice {
        out.positions::<u64>().map(drop)
    } else {
        Ok(())
    }
}

#[tokio::test]
async fn a_record_with_an_identity_keeps_its_key_when_the_input_changes() {
    let (folder, [first, resumed]) = (Folder::new(), [(); 2].map(|()| Log::default()));
    let job =
        |ids, log: &Log<_>, fails| Pipeline::new(records(ids, false)).to(note(log.clone(), fails));
    folder.run(job(vec![1, 3], &first, 3)).await.unwrap_err();
    folder.run(job(vec![1, 2, 3], &resumed, 99)).await.unwrap();

    let (first, resumed) = (first.values(), resumed.values());
    assert_ne!(first[1].0, resumed[0].0);
    assert_eq!(
        (first[1].0, first[1].1.part),
        (resumed[1].0, resumed[1].1.part)
    );
}

#[tokio::test]
async fn a_source_has_one_series_of_positions() {
    let error = Pipeline::new(records(vec![1], true))
        .collect()
        .await
        .unwrap_err();
    assert!(error.error().to_string().contains("only once"));
}

/// Notes each watermark that it is asked to save its state for.
struct Saver(Log<u64>);

impl steadline::Sink for Saver {
    type Item = u64;

    async fn open(&mut self, setup: &steadline::Setup) -> Result<(), steadline::Failure> {
        let log = self.0.clone();
        setup.resume().unwrap().on_save("saver", move |watermark| {
            log.push(watermark);
            Ok(())
        });
        Ok(())
    }

    async fn write(&mut self, &item: &u64, _: &Context) -> Result<(), steadline::Failure> {
        if item < 2 {
            Ok(())
        } else {
            Err(std::fmt::Error.into())
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_run_saves_before_it_reads() {
    let (folder, saves) = (Folder::new(), Log::default());
    for _ in 0..2 {
        let sink = steadline::Node::sink("saver", Saver(saves.clone()));
        folder.run(input(5).to(sink)).await.unwrap_err();
    }
    assert_eq!(saves.values(), [0, 2, 2]);
}

#[tokio::test(start_paused = true)]
async fn one_slow_item_among_overlapping_batches_does_not_stop_the_others() {
    let slow = Faults::new().poison([7], Fault::Slow(secs(600)));
    let (folder, rig) = (Folder::new(), Rig::new(slow.latency(ms(100))));
    let parts = input(300).map(|item| vec![item * 3, item * 3 + 1, item * 3 + 2]);
    let echo = rig.echo().concurrency(4).ordered(false);
    let batched = parts.flatten().then(echo).batch(4, secs(1)).flatten();
    folder.run(batched.to(rig.store())).await.unwrap();

    let rows = rig.seen.rows.timed();
    assert_eq!(rows.iter().filter(|(_, at)| *at < secs(60)).count(), 899);
}

#[tokio::test(start_paused = true)]
async fn a_lingering_batch_goes_early_when_it_holds_the_source_back() {
    let (folder, rig) = (Folder::new(), Rig::default());
    let rare = input(1_100_000).filter(|&item| item == 0);
    let job = rare.to(rig.bulk(100).linger(secs(600)));
    folder.run(job).await.unwrap();
    assert!(rig.now() < 1000, "{}", rig.now());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_is_dropped_can_be_started_again_at_once() {
    let folder = Folder::new();
    for round in 0..40 {
        let job = input(u64::MAX).discard();
        let run = job
            .checkpoint(Checkpoint::new(folder.path()).every(ms(1)))
            .run();
        if let Ok(ended) = timeout(ms(round % 8), run).await {
            panic!("{ended:?}");
        }
    }
}
