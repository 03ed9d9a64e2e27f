//! The checks for a source. In each, every good row must come exactly once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::sync::mpsc;

use steadline::{Context, Failure, Job, Node, Pipeline, Sink};

use super::faults::{Gate, RETRIES, give_up_once, ride_out};
use super::kills::{Run, rows_needed};
use super::{
    Fault, ROWS, Readable, Row, block_on, expect_rows, expect_success, rows, with_a_bad_row,
};

/// Nothing goes wrong.
pub fn undisturbed<B: Readable>() {
    reads::<B>(&rows(ROWS), &rows(ROWS));
}

/// The reply to a read is lost, at the start and again halfway.
pub fn lost_reply<B: Readable>() {
    rides_out::<B>(Fault::LostReply);
}

/// The server is down at the start, and again halfway.
pub fn outage<B: Readable>() {
    rides_out::<B>(Fault::Outage);
}

/// The server throttles at the start, and again halfway.
pub fn throttle<B: Readable>() {
    rides_out::<B>(Fault::Throttle);
}

/// One row of a page cannot be decoded, and it alone is set aside.
pub fn bad_row<B: Readable>() {
    let (all, good) = with_a_bad_row();
    reads::<B>(&all, &good);
}

/// The server refuses a read that has two retries. It gets three requests, and the run fails with
/// an error that no other layer would retry.
pub fn one_layer<B: Readable>() {
    block_on(async {
        let backend = holding::<B>(&rows(1)).await;
        let job = B::read(&backend.address(), Some(RETRIES)).discard();
        give_up_once(&backend, job).await;
    });
}

/// A job is killed as in [`sink::kills`](super::sink::kills). A row may come again after a kill, but
/// only with the key that it had before, so that a sink can know it.
pub fn kills<B: Readable>() {
    let finish = async |run: Run| {
        let log = (File::options().create(true).append(true)).open(run.folder.join("log"));
        let mut log = log.expect("a file");
        let note = move |row: &Row, cx: &Context| {
            let entry = serde_json::to_string(&(cx.key().to_string(), row))?;
            Ok(log.write_all(format!("\n{entry}").as_bytes())?)
        };
        let job = run.job(B::read(&run.address, None), |rows| each(rows, note));
        expect_success(job.run().await, 0);
    };
    block_on(async {
        if let Some(run) = Run::to_be_killed() {
            return finish(run).await;
        }
        let (all, folder) = (rows(rows_needed()), tempfile::tempdir().expect("a folder"));
        let backend = holding::<B>(&all).await;
        finish(Run::after_kills(backend.address(), folder.path()).await).await;

        // A kill can tear a line, whose row then comes again.
        let log = fs::read(folder.path().join("log")).expect("the job has written it");
        let entries = log.split(|&it| it == b'\n');
        let entries = entries.filter_map(|line| serde_json::from_slice(line).ok());
        let by_key: BTreeMap<String, Row> = entries.collect();
        expect_rows(&Vec::from_iter(by_key.into_values()), &all);
    });
}

async fn holding<B: Readable>(rows: &[Row]) -> B {
    let backend = B::create().await;
    backend.fill(rows).await;
    backend
}

fn reads<B: Readable>(all: &[Row], good: &[Row]) {
    block_on(async {
        let backend = holding::<B>(all).await;
        let (job, found) = keep(B::read(&backend.address(), None));
        expect_success(job.run().await, (all.len() - good.len()) as u64);
        expect_rows(&Vec::from_iter(found.try_iter()), good);
    });
}

fn rides_out<B: Readable>(fault: Fault) {
    block_on(async {
        let (backend, gate) = (holding::<B>(&rows(ROWS)).await, Gate::default());
        let (job, found) = keep(gate.after(B::read(&backend.address(), None)));
        ride_out(&backend, fault, &gate, job).await;
        expect_rows(&Vec::from_iter(found.try_iter()), &rows(ROWS));
    });
}

fn keep(rows: Pipeline<Row>) -> (Job, mpsc::Receiver<Row>) {
    let (sender, found) = mpsc::channel();
    let job = each(rows, move |row, _| Ok(sender.send(row.clone())?));
    (job, found)
}

fn each(
    rows: Pipeline<Row>,
    take: impl FnMut(&Row, &Context) -> Result<(), Failure> + Send + 'static,
) -> Job {
    rows.to(Node::sink("each", Each(Box::new(take))))
}

type Take = dyn FnMut(&Row, &Context) -> Result<(), Failure> + Send;

struct Each(Box<Take>);

impl Sink for Each {
    type Item = Row;

    async fn write(&mut self, row: &Row, cx: &Context) -> Result<(), Failure> {
        (self.0)(row, cx)
    }
}
