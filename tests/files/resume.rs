//! A job with a checkpoint, stopped at chosen points.

use std::collections::BTreeMap;
use std::future::pending;
use std::path::PathBuf;
use std::{fs, io};

use steadline::OnItemFailure::{Fail, Skip};
use steadline::{Context, DeadLetter, Failure, Job, Mark, Node, Pipeline, Sink, transform};
use steadline_connectors::csv::{self, Audience};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::jsonl;

use crate::support::{
    Folder, Sale, as_lines, chain, complaint, fail_at, json_lines, sales, until_it_holds,
};

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Smooth,
    /// 2 comes after 6. Then 5 fails the run, so the watermark stays before it.
    Fails,
    Hangs,
}

#[transform(concurrency = 8, ordered = false)]
async fn scripted(number: u32, script: Script, partial: PathBuf) -> io::Result<u32> {
    match (script, number) {
        (Script::Fails, 2) => until_it_holds(partial, "6\n").await,
        (Script::Fails, 5) => {
            until_it_holds(partial, "2\n").await;
            Err(io::Error::other("stop here")).fatal()?;
        }
        (Script::Hangs, 5) => pending().await,
        _ => {}
    }
    Ok(number)
}

fn job(folder: &Folder, script: Script) -> Job {
    let dead = DeadLetterFile::new(folder.path("dead"));
    Pipeline::new(jsonl::source::<u32>(folder.path("in")).dead_letters(dead.sink()))
        .then(scripted(script, folder.path("out.partial")))
        .to(jsonl::sink(folder.path("out")))
        .checkpoint(folder.path("checkpoint"))
}

fn with_input() -> Folder {
    let folder = Folder::new();
    folder.write("in", "1\nearly\n2\n3\n4\n5\nlate\n6\n");
    folder.write("out", "previous");
    folder.write("dead", "{\"item\":\"older\"}\n");
    folder
}

async fn failed_once() -> Folder {
    let folder = with_input();
    job(&folder, Script::Fails).run().await.unwrap_err();
    assert_eq!(folder.read("out.partial"), "1\n3\n4\n6\n2\n");
    assert_eq!(letters(&folder), ["older", "early", "late"]);
    folder
}

fn letters(folder: &Folder) -> Vec<serde_json::Value> {
    let lines = json_lines(&folder.path("dead")).into_iter();
    lines.map(|mut line| line["item"].take()).collect()
}

#[tokio::test]
async fn what_was_written_past_the_checkpoint_is_taken_back_and_nothing_else() {
    let folder = failed_once().await;
    let report = job(&folder, Script::Smooth).run().await.unwrap();
    assert_eq!(report.node("scripted").unwrap().read, 2);
    assert_eq!(folder.read("out"), "1\n3\n4\n2\n5\n6\n");
    assert_eq!(letters(&folder), ["older", "early", "late"]);
}

#[tokio::test]
async fn a_rollback_that_was_cut_short_is_done_again() {
    for left in ["1\n3\n4\n", "1\n3\n4\n2", "1\n3\n4\n2\n5"] {
        let folder = failed_once().await;
        folder.write("out.partial", left);
        job(&folder, Script::Smooth).run().await.unwrap();
        assert_eq!(folder.read("out"), "1\n3\n4\n2\n5\n6\n");
    }
}

#[tokio::test]
async fn a_job_whose_files_have_changed_is_refused_and_changes_nothing() {
    let cases = [
        (
            "in",
            Some("1\nearly\n2\n3\n4\n5\nlate\n7\n"),
            "in: has changed since the checkpoint",
        ),
        (
            "in",
            Some("1\nearly\n2\n3\n4\n5\nlate\n6\n7\n"),
            "in: has changed since the checkpoint",
        ),
        ("checkpoint", Some("{\"format\":1,"), "is damaged"),
        (
            "out.partial",
            Some("9\n3\n4\n6\n2\n"),
            "out: no longer holds",
        ),
        ("out.partial", Some("1\n"), "out: no longer holds"),
        ("out.partial", None, "out: no longer holds"),
        ("dead", None, "dead: no longer holds"),
    ];
    for (name, text, expected) in cases {
        let folder = failed_once().await;
        match text {
            Some(text) => drop(folder.write(name, text)),
            None => fs::remove_file(folder.path(name)).unwrap(),
        }
        let before = folder.contents();
        let error = chain(&job(&folder, Script::Smooth).run().await.unwrap_err());
        assert!(error.contains(expected), "{error}");
        assert_eq!(folder.contents(), before);
    }
}

#[tokio::test]
async fn another_jobs_lines_are_never_rolled_back() {
    let folder = failed_once().await;
    let other = Pipeline::iter(vec![7_u32]).to(jsonl::append(folder.path("dead")));
    other.run().await.unwrap();

    let before = folder.contents();
    let refusal = complaint(job(&folder, Script::Smooth).run().await);
    assert!(refusal.starts_with("another job has added to it"));
    assert_eq!(folder.contents(), before);
}

#[tokio::test]
async fn a_second_run_is_refused_while_the_first_goes_on() {
    let folder = with_input();
    let first = tokio::spawn(job(&folder, Script::Hangs).run());
    until_it_holds(folder.path("out.partial"), "6\n").await;

    let error = chain(&job(&folder, Script::Smooth).run().await.unwrap_err());
    assert!(error.contains("is in use by another run"), "{error}");
    assert_eq!(folder.read("out.partial"), "1\n2\n3\n4\n6\n");
    assert_eq!(folder.read("out"), "previous");
    assert!(!first.is_finished());
}

#[tokio::test]
async fn a_finished_job_changes_nothing() {
    let folder = with_input();
    job(&folder, Script::Smooth).run().await.unwrap();
    folder.write("out", "edited since");
    let before = folder.contents();
    let report = job(&folder, Script::Smooth).run().await.unwrap();
    assert!(report.already_finished());
    assert_eq!(folder.contents(), before);
}

#[tokio::test]
async fn a_finished_job_whose_output_is_gone_says_so() {
    let folder = with_input();
    job(&folder, Script::Smooth).run().await.unwrap();
    fs::remove_file(folder.path("out")).unwrap();
    let error = chain(&job(&folder, Script::Smooth).run().await.unwrap_err());
    assert!(
        error.contains("out") && error.contains("is gone"),
        "{error}"
    );
}

#[transform]
fn stop_at(number: u32, last: u32) -> io::Result<u32> {
    if number == last {
        Err(io::Error::other("stop here")).fatal()?;
    }
    Ok(number)
}

#[tokio::test]
async fn a_dead_letter_sink_that_comes_back_takes_back_no_settled_letter() {
    let folder = Folder::new();
    folder.write("in", "a\n1\nb\n2\n");
    let run = |last, has_letters| {
        let dead = DeadLetterFile::new(folder.path("dead"));
        let numbers = jsonl::source::<u32>(folder.path("in")).dead_letters(dead.sink());
        let numbers = match has_letters {
            true => Pipeline::new(numbers).then(stop_at(last).dead_letters(dead.sink())),
            false => Pipeline::new(numbers).then(stop_at(last)),
        };
        let job = numbers.to(jsonl::sink(folder.path("out")));
        job.checkpoint(folder.path("checkpoint")).run()
    };
    run(1, true).await.unwrap_err();
    run(2, false).await.unwrap_err();
    run(3, true).await.unwrap();
    assert_eq!(letters(&folder), ["a", "b"]);
}

/// Ends a run where a kill could: between one node's close and the next.
struct Closer<T>(bool, std::marker::PhantomData<fn(T)>);

impl<T: Sync + 'static> Sink for Closer<T> {
    type Item = DeadLetter<T>;

    async fn write(&mut self, _: &DeadLetter<T>, _: &Context) -> Result<(), Failure> {
        Err(io::Error::other("no item fails in these jobs").into())
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        match self.0 {
            true => Err(io::Error::other("stop here").into()),
            false => Ok(()),
        }
    }
}

fn closer<T: Sync + 'static>(fails: bool) -> steadline::SinkNode<Closer<T>> {
    Node::sink("closer", Closer(fails, std::marker::PhantomData))
}

#[tokio::test]
async fn a_job_that_ends_just_before_or_after_its_rename_still_finishes() {
    let folder = Folder::new();
    folder.write("in", "1\n2\n");
    folder.write("out", "previous");
    let run = |before, after| {
        Pipeline::new(jsonl::source::<u32>(folder.path("in")).dead_letters(closer(before)))
            .to(jsonl::sink(folder.path("out")).dead_letters(closer(after)))
            .checkpoint(folder.path("checkpoint"))
            .run()
    };
    run(true, false).await.unwrap_err();
    assert_eq!(folder.read("out"), "previous");
    run(false, true).await.unwrap_err();
    assert_eq!(folder.read("out"), "1\n2\n");
    assert!(!run(false, false).await.unwrap().already_finished());
    assert_eq!(folder.read("out"), "1\n2\n");
    assert!(!folder.path("out.partial").exists());
}

#[tokio::test]
async fn a_resumed_csv_file_keeps_its_columns_and_its_style() {
    for mode in [|it| it, csv::Writer::append] {
        let folder = Folder::new();
        folder.write("in", "{\"a\":1,\"b\":2}\nmalformed\n{\"b\":3}\n");
        let run = |action, audience, delimiter| {
            let source = jsonl::source::<BTreeMap<String, u32>>(folder.path("in"));
            let writer = csv::Writer::new(folder.path("out"), audience).delimiter(delimiter);
            Pipeline::new(source.on_item_failure(action))
                .to(mode(writer).sink())
                .checkpoint(folder.path("checkpoint"))
                .run()
        };
        run(Fail, Audience::Program, b',').await.unwrap_err();
        for (audience, delimiter) in [(Audience::Spreadsheet, b','), (Audience::Program, b';')] {
            let refusal = complaint(run(Skip, audience, delimiter).await);
            assert!(refusal.starts_with("was begun with another delimiter or audience"));
        }
        run(Skip, Audience::Program, b',').await.unwrap();
        assert_eq!(folder.read("out"), "a,b\n1,2\n,3\n");
    }
}

#[tokio::test]
async fn a_position_counts_a_sequence_of_bad_bytes_as_one() {
    let folder = Folder::new();
    folder.write("in", b"\xf0\x9f\x98\n1\n2\n3\n");
    let run = |last| {
        Pipeline::new(jsonl::source::<u32>(folder.path("in")).on_item_failure(Skip))
            .then(stop_at(last))
            .to(jsonl::sink(folder.path("out")))
            .checkpoint(folder.path("checkpoint"))
            .run()
    };
    run(2).await.unwrap_err();
    assert!(folder.read("checkpoint").contains("\"position\":4}"));
    run(0).await.unwrap();
    assert_eq!(folder.read("out"), "1\n2\n3\n");
}

#[tokio::test]
async fn a_job_resumes_between_the_empty_lines_that_are_nulls() {
    let folder = Folder::new();
    folder.write("in", "a\r\n\r\n\r\n\r\n7\r\n\r\n");
    let run = |last| {
        let mut count = 0;
        Pipeline::new(csv::Reader::new(folder.path("in")).psql().source())
            .map(move |(cell,): (Option<u32>,)| {
                count += 1;
                cell.unwrap_or(count)
            })
            .then(stop_at(last))
            .to(jsonl::sink(folder.path("out")))
            .checkpoint(folder.path("checkpoint"))
            .run()
    };
    run(3).await.unwrap_err();
    run(0).await.unwrap();
    assert_eq!(folder.read("out"), "1\n2\n1\n7\n3\n");
}

/// The first release wrote them, in runs that failed at the third sale. It did not compress a `.gz`.
#[tokio::test]
async fn stored_checkpoints_resume() {
    let (folder, all) = (Folder::new(), sales(0..4));
    let rows = |count| String::from_iter((0..count).map(|it| format!("Malmö,{it}\n")));
    let table = |count| format!("city,unit_count\n{}", rows(count));

    folder.write("out.jsonl.gz.partial", as_lines(&all[..2]) + "torn");
    let job = Pipeline::new(csv::source::<Sale>(folder.write("in.csv", table(4))))
        .then(fail_at(1))
        .to(jsonl::sink(folder.path("out.jsonl.gz")))
        .checkpoint(folder.write("a", include_str!("stored/from-csv.checkpoint")));
    job.run().await.unwrap();
    assert_eq!(folder.read("out.jsonl.gz"), as_lines(&all));

    folder.write("out.csv.partial", table(3));
    let job = Pipeline::new(jsonl::source::<Sale>(
        folder.write("in.jsonl", as_lines(&all)),
    ))
    .then(fail_at(1))
    .to(csv::sink(folder.path("out.csv"), Audience::Program))
    .checkpoint(folder.write("b", include_str!("stored/from-jsonl.checkpoint")));
    job.run().await.unwrap();
    assert_eq!(folder.read("out.csv"), table(4));
}
