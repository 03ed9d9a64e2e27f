//! Kills a real process in the middle of a file-to-file job, again and again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, future, io, thread};

use steadline::checkpoint::Checkpoint;
use steadline::{Pipeline, transform};
use steadline_connectors::csv::{self, Audience};
use steadline_connectors::dead_letters::DeadLetterFile;

use crate::support::{Folder, Sale, json_lines, utf16};

const KILLS: u32 = 20;
const ROWS_A_RUN: u32 = 1000;
const ROWS: u32 = (KILLS + 2) * ROWS_A_RUN;

/// They tell a copy of this program to be the job.
const FOLDER: &str = "STEADLINE_KILL_FOLDER";
const STALL_AT: &str = "STEADLINE_KILL_STALL_AT";

type Row = BTreeMap<&'static str, String>;

/// Makes none, one or two rows of a sale, at an uneven speed, and refuses some.
#[transform(concurrency = 16)]
async fn expand(sale: &Sale, stall_at: u32) -> io::Result<Vec<Row>> {
    let number = sale.unit_count;
    if number >= stall_at {
        future::pending::<()>().await;
    } else if number.is_multiple_of(11) {
        tokio::time::sleep(Duration::from_millis(u64::from(number % 4))).await;
    }
    if number.is_multiple_of(97) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let row = |part| {
        Row::from([
            ("city", sale.city.clone()),
            ("id", format!("{number}.{part}")),
        ])
    };
    Ok((0..number % 3).map(row).collect())
}

#[tokio::main]
async fn job(folder: &Path, ordered: bool, stall_at: u32) {
    let dead = DeadLetterFile::new(folder.join("dead.jsonl"));
    let checkpoint = Checkpoint::new(folder.join("checkpoint")).every(Duration::from_millis(10));
    Pipeline::new(csv::source::<Sale>(folder.join("in.csv")).dead_letters(dead.sink()))
        .then(expand(stall_at).ordered(ordered).dead_letters(dead.sink()))
        .flatten()
        .to(csv::sink(folder.join("out.csv"), Audience::Program).batch(50))
        .checkpoint(checkpoint)
        .run()
        .await
        .unwrap();
}

fn with_input() -> Folder {
    let row = |n: u32| match n % 89 {
        0 => format!("malformed {n}\r\n"),
        _ => format!("\"é\n{n}\";{n}\r\n"),
    };
    let rows: String = (1..ROWS).map(row).collect();
    let folder = Folder::new();
    let text = format!("\u{feff}Sales\r\nCity;Unit count\r\n{rows}");
    folder.write("in.csv", utf16(&text, u16::to_le_bytes));
    folder
}

/// The rows, and the dead letters without their times. Those of two nodes have no order.
fn outcome(folder: &Folder, ordered: bool) -> (Vec<String>, Vec<String>) {
    let out = folder.read("out.csv");
    let mut rows: Vec<_> = out
        .split("\n\"")
        .map(|it| it.trim_end().to_owned())
        .collect();
    if !ordered {
        rows.sort();
    }
    let letters = json_lines(&folder.path("dead.jsonl")).into_iter();
    let mut letters: Vec<_> = letters
        .map(|it| format!("{} {}", it["node"], it["item"]))
        .collect();
    letters.sort();
    (rows, letters)
}

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn killed_often_is_as_undisturbed(test: &str, ordered: bool) {
    if let Some(folder) = env::var_os(FOLDER).map(PathBuf::from) {
        return job(
            &folder,
            ordered,
            env::var(STALL_AT).unwrap().parse().unwrap(),
        );
    }
    let (calm, killed) = (with_input(), with_input());
    job(&calm.path(""), ordered, ROWS);
    let bytes_a_run = calm.read("out.csv").len() as u64 / u64::from(KILLS + 2);

    let mut random = fastrand::Rng::with_seed(u64::from(ordered));
    for kill in 0..KILLS {
        // However late the kill comes, the job cannot have finished.
        let stall_at = (kill + 2) * ROWS_A_RUN;
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args([test, "--exact", "--nocapture"])
            .stdout(Stdio::null());
        command
            .env(FOLDER, killed.path(""))
            .env(STALL_AT, stall_at.to_string());
        let mut child = KilledOnDrop(command.spawn().unwrap());

        let target = u64::from(kill) * bytes_a_run + random.u64(..bytes_a_run);
        while !fs::metadata(killed.path("out.csv.partial")).is_ok_and(|it| it.len() >= target) {
            assert_eq!(
                child.0.try_wait().unwrap(),
                None,
                "run {kill} ended by itself"
            );
            thread::sleep(Duration::from_micros(200));
        }
        thread::sleep(Duration::from_micros(random.u64(..3000)));
        drop(child);
        assert!(!killed.path("out.csv").exists());
    }
    assert!(!killed.read("checkpoint").contains("\"watermark\":0,"));
    job(&killed.path(""), ordered, ROWS);

    let expected = outcome(&calm, ordered);
    assert!(expected.0.len() > 20_000 && expected.1.len() > 400);
    assert!(outcome(&killed, ordered) == expected);
    assert_eq!(killed.names(), calm.names());
}

#[test]
fn an_ordered_job() {
    killed_often_is_as_undisturbed("kill::an_ordered_job", true);
}

#[test]
fn an_unordered_job() {
    killed_often_is_as_undisturbed("kill::an_unordered_job", false);
}
