//! The peak memory of a process, for a short input and a long one, and the peak size of its journal.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use steadline::{Pipeline, transform};
use tokio::time::sleep;

use crate::chain;
use crate::order::positioned;
use crate::race::{On, Table, print_row};
use crate::work::Ready;

const CHILD: &str = "measure-memory";
const JOBS: [&str; 2] = ["3 transforms", "journalled writes"];

pub(crate) fn rows(table: &Table) {
    for (job, millions) in JOBS.iter().flat_map(|job| [(job, 1), (job, 10)]) {
        let name = format!("peak memory, {job}, {millions} million items");
        if table.wants(&name) && cfg!(target_os = "linux") {
            let mut child = Command::new(env::current_exe().expect("this program"));
            let output = child.args([CHILD, job, &format!("{millions}000000")]);
            let output = output.output().expect("the child runs").stdout;
            let figures = str::from_utf8(&output).expect("text").split_whitespace();
            let figures = figures.map(|it| it.parse().expect("a figure"));
            print_row(
                &name,
                "KiB",
                &Vec::from_iter(["Steadline"].into_iter().zip(figures.clone())),
            );
            if let Some(kib) = figures.clone().nth(1) {
                print_row(
                    &name.replace("memory", "journal"),
                    "KiB",
                    &[("Steadline", kib)],
                );
            }
        }
    }
}

#[transform(idempotent = false, concurrency = 64, allow(input_ignored))]
async fn write(_item: &u64) -> String {
    "r".repeat(100)
}

/// Gives the largest size that the journal was seen to have.
async fn journalled(items: u64) -> u64 {
    let path = env::temp_dir().join(format!("steadline-{}", std::process::id()));
    fs::create_dir(&path).expect("a new folder");
    let job = Pipeline::new(positioned(items)).then(write()).discard();
    let (run, mut peak) = (tokio::spawn(job.checkpoint(path.join("job")).run()), 0);
    while !run.is_finished() {
        sleep(Duration::from_millis(10)).await;
        peak = peak.max(fs::metadata(path.join("job.journal")).map_or(0, |it| it.len()));
    }
    run.await.expect("no panic").expect("no failure");
    fs::remove_dir_all(path).expect("the folder goes");
    peak
}

/// Does the child's part, if this process is one.
pub(crate) fn serve(words: &[String]) -> bool {
    let [word, job, items] = words else {
        return false;
    };
    if word != CHILD {
        return false;
    }
    let (items, mut journal) = (items.parse().expect("a count"), None);
    if job == JOBS[0] {
        On::OneThread.block_on(chain::ours::<Ready>(Pipeline::iter(0..items)));
    } else {
        journal = Some(On::OneThread.block_on(journalled(items)) / 1024);
    }
    let status = fs::read_to_string("/proc/self/status").expect("Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("{}", peak.expect("a peak").trim_end_matches("kB"));
    journal.inspect(|kib| println!("{kib}"));
    true
}
