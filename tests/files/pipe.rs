//! A source on a pipe hands on each record as soon as it is whole.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use futures::StreamExt;
use steadline::{OnItemFailure, Pipeline, Source, SourceNode};
use steadline_connectors::{csv, jsonl};
use tokio::time::timeout;

use crate::support::{Folder, Sale, complaint, read, sale};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

fn fifo(folder: &Folder) -> PathBuf {
    let path = folder.path("feed");
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    path
}

/// Writes each part that it is sent to the pipe, which stays open meanwhile.
fn feed(path: PathBuf) -> mpsc::Sender<String> {
    let (sender, parts) = mpsc::channel::<String>();
    thread::spawn(move || {
        let mut pipe = File::options().write(true).open(path)?;
        parts
            .iter()
            .try_for_each(|part| pipe.write_all(part.as_bytes()))
    });
    sender
}

/// Each of `parts` ends one sale, and the next is not written until that has arrived.
async fn trickle<S: Source<Item = Sale>>(
    source: impl Fn(PathBuf) -> SourceNode<S>,
    parts: [&str; 3],
) {
    let folder = Folder::new();
    let path = fifo(&folder);
    let source = source(path.clone()).on_item_failure(OnItemFailure::Skip);
    let (mut sales, feed) = (Pipeline::new(source).into_stream(), feed(path));
    for (part, count) in parts.into_iter().zip(1..) {
        feed.send(part.to_owned()).unwrap();
        let next = timeout(PATIENCE, sales.next()).await.expect(part);
        assert_eq!(next.unwrap().unwrap(), sale("Oslo", count));
    }
    drop(feed);
    assert!(sales.next().await.is_none());
}

#[tokio::test]
async fn a_json_line_does_not_wait_for_the_next() {
    let parts = [
        "{\"city\":\"Oslo\",\"unit_count\":1}\n\n{\"city\":",
        "\"Oslo\",\"unit_count\":2}\r",
        "\n{\"city\":\"Oslo\",\"unit_count\":3}\nmalformed\n",
    ];
    trickle(jsonl::source, parts).await;
}

#[tokio::test]
async fn a_csv_row_does_not_wait_for_the_next() {
    for parts in [
        ["city,unit_count\nOslo,1\n", "Oslo,2\n", "Oslo,3\n"],
        [
            "Sales\r\n\r\nCity;Unit count\r\nOslo;1\r\n\"Os",
            "lo\";2\r",
            "\nx\r\nOslo;3\r\n",
        ],
    ] {
        trickle(csv::source, parts).await;
    }
    let headless = |path| {
        csv::Reader::new(path)
            .columns(["city", "unit_count"])
            .source()
    };
    trickle(headless, ["Oslo\t1\n", "Oslo\t2\n", "Oslo\t3\n"]).await;
}

#[tokio::test]
async fn a_quick_pipe_gives_every_record_in_order() {
    let folder = Folder::new();
    let path = fifo(&folder);
    let feed = feed(path.clone());
    feed.send("city,unit_count\n".to_owned()).unwrap();
    for count in 0..20_000 {
        let mark = if count % 1000 == 7 { "?" } else { "" };
        feed.send(format!("Oslo,{count}{mark}\n")).unwrap();
    }
    drop(feed);
    let (sales, rejects) = read(csv::source::<Sale>(path)).await.unwrap();
    let counts = (0..20_000).filter(|count| count % 1000 != 7);
    assert!(sales.iter().map(|it| it.unit_count).eq(counts));
    assert!(rejects.iter().map(|it| it.0).eq((9..20_000).step_by(1000)));
}

#[tokio::test]
async fn a_pipe_with_no_header_or_with_a_checkpoint_is_refused_while_it_is_open() {
    let folder = Folder::new();
    let path = fifo(&folder);
    let job = || Pipeline::new(csv::source::<Sale>(&path)).to(jsonl::sink(folder.path("out")));
    let run = job().checkpoint(folder.path("checkpoint")).run();
    assert!(complaint(timeout(PATIENCE, run).await.unwrap()).contains("not a regular file"));

    let feed = feed(path.clone());
    feed.send("Oslo,1\n".repeat(100)).unwrap();
    assert!(complaint(timeout(PATIENCE, job().run()).await.unwrap()).contains("no header"));
}

#[test]
fn a_silent_pipe_does_not_hold_up_the_runtime_and_is_let_go() {
    let folder = Folder::new();
    let path = fifo(&folder);
    let (source, (ended, end)) = (jsonl::source::<u32>(&path), mpsc::channel());
    thread::spawn(move || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let first = runtime.block_on(async { Pipeline::new(source).into_stream().next().await });
        drop(runtime);
        ended.send(first.unwrap().unwrap())
    });
    let mut pipe = File::options().write(true).open(path).unwrap();
    pipe.write_all(b"10\n").unwrap();
    assert_eq!(end.recv_timeout(PATIENCE), Ok(10));

    // Blank lines fill no block, so only the end of the run can stop these.
    let error = (0..100_000).find_map(|_| {
        thread::sleep(Duration::from_micros(100));
        pipe.write_all(b"\n").err()
    });
    assert_eq!(error.unwrap().kind(), ErrorKind::BrokenPipe);
}
