//! The checks for a sink. After each, every good row must be stored exactly once.

use steadline::{Failure, Node, Output, Pipeline, Source};

use super::faults::{Gate, RETRIES, give_up_once, ride_out};
use super::kills::{Run, rows_needed};
use super::{
    Fault, ROWS, Row, Writable, block_on, expect_rows, expect_success, rows, with_a_bad_row,
};

/// Nothing goes wrong.
pub fn undisturbed<B: Writable>() {
    writes::<B>(rows(ROWS), &rows(ROWS));
}

/// A write is carried out and its reply is lost, at the start and again halfway.
pub fn lost_reply<B: Writable>() {
    rides_out::<B>(Fault::LostReply);
}

/// The server is down at the start, and again halfway.
pub fn outage<B: Writable>() {
    rides_out::<B>(Fault::Outage);
}

/// The server throttles at the start, and again halfway.
pub fn throttle<B: Writable>() {
    rides_out::<B>(Fault::Throttle);
}

/// One row of a batch is bad, and it alone is set aside.
pub fn bad_row<B: Writable>() {
    let (all, good) = with_a_bad_row();
    writes::<B>(all, &good);
}

/// The server refuses a write that has two retries. It gets three requests, and the run fails with
/// an error that no other layer would retry.
pub fn one_layer<B: Writable>() {
    block_on(async {
        let backend = B::create().await;
        let job = B::write(Pipeline::iter(rows(1)), &backend.address(), Some(RETRIES));
        give_up_once(&backend, job).await;
    });
}

/// A job with a checkpoint is killed 20 times, or as often as `STEADLINE_KILLS` says, and then
/// finishes. Each run is a copy of the calling test, in a process of its own.
pub fn kills<B: Writable>() {
    let finish = async |run: Run| {
        let rows = Pipeline::new(Node::source("rows", Counter));
        let job = run.job(rows, |rows| B::write(rows, &run.address, None));
        expect_success(job.run().await, 0);
    };
    block_on(async {
        if let Some(run) = Run::to_be_killed() {
            return finish(run).await;
        }
        let (backend, folder) = (B::create().await, tempfile::tempdir().expect("a folder"));
        finish(Run::after_kills(backend.address(), folder.path()).await).await;
        expect_rows(&backend.stored().await, &rows(rows_needed()));
    });
}

fn writes<B: Writable>(all: Vec<Row>, good: &[Row]) {
    block_on(async {
        let (backend, bad) = (B::create().await, all.len() - good.len());
        let job = B::write(Pipeline::iter(all), &backend.address(), None);
        expect_success(job.run().await, bad as u64);
        expect_rows(&backend.stored().await, good);
    });
}

fn rides_out<B: Writable>(fault: Fault) {
    block_on(async {
        let (backend, gate) = (B::create().await, Gate::default());
        let input = gate.after(Pipeline::iter(rows(ROWS)));
        let job = B::write(input, &backend.address(), None);
        ride_out(&backend, fault, &gate, job).await;
        expect_rows(&backend.stored().await, &rows(ROWS));
    });
}

struct Counter;

impl Source for Counter {
    type Item = Row;
    type Raw = String;

    async fn read(&mut self, out: &mut Output<Row>) -> Result<(), Failure> {
        let mut out = out.positions::<i64>()?;
        for id in out.resume_after().map_or(0, |last| last + 1)..rows_needed() {
            out.send(Row::new(id), id).await?;
        }
        Ok(())
    }
}
