//! Runs a job in other processes, and kills each of them.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use steadline::checkpoint::{Checkpoint, Resume};
use steadline::{Context, Failure, Job, Node, Pipeline, Setup, Transform};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::sleep;

use super::{BATCH, Row};

/// These tell a copy of the test to be the job.
const ADDRESS: &str = "STEADLINE_KILLED_ADDRESS";
const FOLDER: &str = "STEADLINE_KILLED_FOLDER";
const NUMBER: &str = "STEADLINE_KILLED_RUN";

/// What the job prints when it is time.
const READY: &str = "steadline: ready to be killed";

/// No run gets further than this, so however late its kill comes, the job has not finished.
const ROWS_A_RUN: usize = 5 * BATCH;

fn kills() -> u64 {
    let count = env::var("STEADLINE_KILLS");
    count.map_or(20, |it| it.parse().expect("STEADLINE_KILLS is a number"))
}

/// How many rows the job must have.
pub(super) fn rows_needed() -> i64 {
    (kills() as i64 + 1) * ROWS_A_RUN as i64
}

/// One run of the job.
pub(super) struct Run {
    pub(super) address: String,
    pub(super) folder: PathBuf,
    /// Which kill ends it. The last run has none.
    number: Option<u64>,
}

impl Run {
    /// The run that this process was started for, if it is a copy.
    pub(super) fn to_be_killed() -> Option<Self> {
        Some(Self {
            address: env::var(ADDRESS).ok()?,
            folder: env::var_os(FOLDER)?.into(),
            number: Some(env::var(NUMBER).ok()?.parse().ok()?),
        })
    }

    /// Starts and kills each run but the last, which it returns.
    pub(super) async fn after_kills(address: String, folder: &Path) -> Self {
        // The test harness names each test's thread after it.
        let test = thread::current().name().map(str::to_owned);
        let test = test.expect("this check is called by a test");
        for number in 0..kills() {
            let mut command = Command::new(env::current_exe().expect("the test's program"));
            command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
            command.env(ADDRESS, &address).env(FOLDER, folder);
            command.env(NUMBER, number.to_string());
            let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
            let mut child = child.expect("a copy of the test starts");

            let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
            while !match lines.next_line().await {
                Ok(Some(line)) => line.ends_with(READY),
                _ => panic!("run {number} of `{test}` ended by itself"),
            } {}
            let delay = fastrand::Rng::with_seed(number).u64(..5_000);
            sleep(Duration::from_micros(delay)).await;
            child.kill().await.expect("the copy can be killed");
        }
        Self {
            address,
            folder: folder.to_owned(),
            number: None,
        }
    }

    /// The job that `end` makes of `rows`, with the checkpoint.
    pub(super) fn job(&self, rows: Pipeline<Row>, end: impl FnOnce(Pipeline<Row>) -> Job) -> Job {
        let pacer = Pacer {
            number: self.number,
            resume: None,
            is_frozen: Arc::default(),
            passed: 0,
        };
        let checkpoint = Checkpoint::new(self.folder.join("checkpoint"));
        end(rows.then(Node::transform("pacer", pacer).timeout(None)))
            .checkpoint(checkpoint.every(Duration::from_millis(10)))
    }
}

/// Brings a run to where a kill tests something: it has saved progress, and has gone on since.
///
/// In every other run the saves then stop, as on a slow disk, so that rows which the checkpoint does
/// not know of have surely been written. In the rest, the kill may come during a save.
struct Pacer {
    number: Option<u64>,
    resume: Option<Resume>,
    is_frozen: Arc<AtomicBool>,
    passed: usize,
}

impl Transform for Pacer {
    type Item = Row;
    type Output = Row;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (resume, is_frozen) = (setup.resume(), self.is_frozen.clone());
        let resume = self.resume.insert(resume.expect("it has a checkpoint"));
        resume.on_save("pacer", move |_| {
            while is_frozen.load(Ordering::SeqCst) {
                thread::park();
            }
            Ok(())
        });
        Ok(())
    }

    async fn call(&mut self, row: &Row, _: &Context) -> Result<Row, Failure> {
        let (Some(number), Some(resume)) = (self.number, &self.resume) else {
            return Ok(row.clone());
        };
        let at_first = BATCH + fastrand::Rng::with_seed(number).usize(1..2 * BATCH);
        if self.passed == at_first {
            until(|| resume.saved_watermark() > resume.resumed_at()).await;
            self.is_frozen.store(number % 2 == 0, Ordering::SeqCst);
            let resume = resume.clone();
            tokio::spawn(async move {
                until(|| resume.watermark() > resume.resumed_at() + at_first as u64).await;
                println!("{READY}");
            });
        } else if self.passed == ROWS_A_RUN {
            pending::<()>().await;
        }
        self.passed += 1;
        Ok(row.clone())
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(1)).await;
    }
}
