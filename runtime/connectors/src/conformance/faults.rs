//! Runs a job through a fault.

use std::pin::pin;
use std::time::Duration;

use steadline::{Context, Failure, Job, Node, Pipeline, Transform, Verdict};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Backend, Fault, ROWS, Row, expect_success};

/// What the checks of one layer allow. It is none of the usual defaults.
pub(super) const RETRIES: u32 = 2;

/// Stops the rows halfway until it is opened.
#[derive(Clone, Default)]
pub(super) struct Gate(watch::Sender<State>);

#[derive(Default)]
struct State {
    rows: i64,
    is_open: bool,
}

impl Gate {
    pub(super) fn after(&self, rows: Pipeline<Row>) -> Pipeline<Row> {
        rows.then(Node::transform("gate", self.clone()).timeout(None))
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        let _ = self.0.subscribe().wait_for(condition).await;
    }

    async fn reached(&self) {
        self.until(|it| it.rows > ROWS / 2).await;
    }
}

impl Transform for Gate {
    type Item = Row;
    type Output = Row;

    async fn call(&mut self, row: &Row, _: &Context) -> Result<Row, Failure> {
        self.0.send_modify(|it| it.rows += 1);
        self.until(|it| it.rows <= ROWS / 2 || it.is_open).await;
        Ok(row.clone())
    }
}

/// Runs `job` with `fault` at its start, and again once half of the rows have passed `gate`.
pub(super) async fn ride_out<B: Backend>(backend: &B, fault: Fault, gate: &Gate, job: Job) {
    let (ended, has_ended) = watch::channel(false);
    backend.set_fault(Some(fault)).await;
    let disturb = async {
        hold(backend, fault, Some(0), gate.reached()).await;
        gate.reached().await;
        let before = backend.faults_met().await;
        backend.set_fault(Some(fault)).await;
        gate.0.send_modify(|it| it.is_open = true);
        let end = async { drop(has_ended.clone().wait_for(|&it| it).await) };
        hold(backend, fault, before, end).await;
    };
    let run = async {
        expect_success(job.run().await, 0);
        assert!(gate.0.borrow().is_open, "rows are missing: half never came");
        ended.send_replace(true);
    };
    tokio::join!(run, disturb);
    let met = backend.faults_met().await;
    assert!(met != Some(0), "no request met the fault {fault:?}");
}

/// Ends the fault once it has lasted long enough and a request has met it, or else none will.
pub(super) async fn hold<B: Backend>(
    backend: &B,
    fault: Fault,
    before: Option<usize>,
    too_late: impl Future,
) {
    if fault != Fault::LostReply {
        sleep(B::OUTAGE).await;
    }
    let mut too_late = pin!(too_late);
    while match backend.faults_met().await {
        None => fault == Fault::LostReply,
        now => now == before,
    } {
        tokio::select! {
            _ = &mut too_late => break,
            () = sleep(Duration::from_millis(2)) => {}
        }
    }
    backend.set_fault(None).await;
}

/// Runs `job`, whose calls have [`RETRIES`], against a server that refuses every request.
pub(super) async fn give_up_once(backend: &impl Backend, job: Job) {
    backend.set_fault(Some(Fault::Refusal)).await;
    let run = job.run().await;
    let requests = backend.faults_met().await;
    let requests = requests.expect("this check needs a count of requests");
    backend.set_fault(None).await;

    let allowed = RETRIES as usize + 1;
    assert!(
        requests == allowed,
        "the server got {requests} requests for a call that may make {allowed}"
    );
    let error = run.expect_err("the run succeeded, though every request was refused");
    assert!(
        matches!(error.verdict(), Verdict::Exhausted | Verdict::Unknown),
        "the error is not marked as retried already: {error}"
    );
}
