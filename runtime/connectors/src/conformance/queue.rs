//! The checks for a queue's adapter. After each, the queue is empty, and every good row has come under
//! one key.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{
    Context, DeadLetter, Failure, Job, Node, OnItemFailure, Pipeline, Report, RunError, Sink,
    Verdict,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::faults::{RETRIES, give_up_once, hold};
use super::{Fault, Queued, Row, block_on, expect_rows, expect_success, rows};
use crate::broker::{Encoder, Message};
use crate::queue::{Delivery, Inbox, Resilience};

const ROWS: i64 = 120;

/// How long a condition may take to come true, on top of any lease.
const PATIENCE: Duration = Duration::from_secs(60);

/// A check of a lease proves nothing if the machine stalls during it, so it has this many tries.
const TRIES: usize = 5;

/// Nothing goes wrong.
pub fn undisturbed<B: Queued>() {
    block_on(async {
        let (backend, worker) = (holding::<B>(rows(ROWS)).await, Worker::new(usize::MAX));
        expect_success(worker.empty(&backend, async {}).await, 0);
        worker.expect(&rows(ROWS));
    });
}

/// The reply to a send is lost, and then that to a receive. Unless the sink accepts duplicates, no row is
/// stored twice.
pub fn lost_reply<B: Queued>() {
    rides_out::<B>(Fault::LostReply);
    block_on(async {
        let (backend, in_doubt) = (B::create().await, InDoubt::default());
        let sink = B::queue(&backend.address()).sink::<Row>();
        let sink = sink.dead_letters(Node::sink("in_doubt", in_doubt.clone()));
        backend.set_fault(Some(Fault::LostReply)).await;
        let run = Pipeline::iter(rows(50)).to(sink).run().await;
        let in_doubt = *in_doubt.0.borrow();
        expect_success(run, in_doubt as u64);
        let stored = backend.count().await;
        assert!(stored <= 50, "{} rows are doubled", stored - 50);
        assert!(stored + in_doubt >= 50, "rows are missing");
    });
}

/// The server is down as the sink starts, as the source starts, and halfway through its reading.
pub fn outage<B: Queued>() {
    rides_out::<B>(Fault::Outage);
}

/// The server throttles at those points.
pub fn throttle<B: Queued>() {
    rides_out::<B>(Fault::Throttle);
}

/// One message cannot be decoded, and it alone is set aside.
pub fn bad_row<B: Queued>() {
    block_on(async {
        let mut all = rows(ROWS);
        all[ROWS as usize / 3].text.clear();
        let (backend, worker) = (holding::<B>(all.clone()).await, Worker::new(usize::MAX));
        expect_success(worker.empty(&backend, async {}).await, 1);
        all.retain(|row| !row.is_bad());
        worker.expect(&all);
    });
}

/// The server refuses a send that has two retries, and then a receive. It gets three requests for each.
pub fn one_layer<B: Queued>() {
    block_on(async {
        let few = Resilience::default()
            .source(|preset| preset.retries(RETRIES))
            .sink(|preset| preset.retries(RETRIES));
        let queue = |backend: &B| B::queue(&backend.address()).resilience(few.clone());

        let backend = B::create().await;
        let sink = queue(&backend).at_least_once().sink::<Row>();
        give_up_once(&backend, Pipeline::iter(rows(1)).to(sink)).await;

        let backend = holding::<B>(rows(1)).await;
        let source = queue(&backend).source::<Row>();
        give_up_once(&backend, Pipeline::new(source).discard()).await;
    });
}

/// A run is dropped, as by a kill. What it held comes to the next, under the same keys.
pub fn redelivery<B: Queued>() {
    block_on(async {
        let (backend, worker) = (holding::<B>(rows(ROWS)).await, Worker::new(5));
        tokio::select! {
            run = worker.job(&backend).run() => panic!("the run ended by itself: {run:?}"),
            () = worker.is_stuck() => {}
        }
        worker.go_on();
        expect_success(worker.empty(&backend, async {}).await, 0);
        worker.expect(&rows(ROWS));
    });
}

/// A message that is released comes again without waiting for its lease to end, and says that it has come
/// before if the queue counts releases. A receive takes no more than it has room for.
pub fn release<B: Queued>() {
    block_on(async {
        for _ in 0..TRIES {
            let backend = holding::<B>(rows(2)).await;
            let inbox = B::queue(&backend.address()).adapter;
            let (connection, began) =
                (inbox.connect().await.expect("a connection"), Instant::now());
            let first = next(&inbox, &connection).await;
            assert!(
                first.returns == 0,
                "a new message says that it has come before"
            );
            let ahead = inbox.drain(&connection).await.into_iter();
            let receipts = Vec::from_iter(ahead.map(|it| it.receipt).chain([first.receipt]));
            let released = inbox.release(&connection, &receipts, Duration::ZERO).await;
            released.expect("a release");
            inbox.close(connection).await;

            let connection = inbox.connect().await.expect("a connection");
            let again = loop {
                match next(&inbox, &connection).await {
                    it if it.message.body == first.message.body => break it,
                    it => (inbox.acknowledge(&connection, &[it.receipt]).await).expect("an ack"),
                }
            };
            assert!(
                again.returns > 0 || !B::COUNTS_RELEASES,
                "a message does not say that it has come before"
            );
            if B::LEASE.is_none_or(|lease| began.elapsed() < lease) {
                return;
            }
        }
        panic!("a message that was released came back only when its lease had ended");
    });
}

/// A message whose lease is extended goes to nobody else, and one whose lease has no end says so.
pub fn extend<B: Queued>() {
    block_on(async {
        for _ in 0..TRIES {
            let backend = holding::<B>(rows(1)).await;
            let inbox = B::queue(&backend.address()).adapter;
            let (ours, mut renewed) =
                (inbox.connect().await.expect("a connection"), Instant::now());
            let held = next(&inbox, &ours).await;
            let Some(lease) = B::LEASE else {
                return assert!(held.lease.is_none(), "the lease should have no end");
            };
            let is_right = |it: Option<Duration>| it.is_some_and(|it| it <= lease + lease / 10);
            assert!(
                is_right(held.lease),
                "the lease is {:?}, not {lease:?}",
                held.lease
            );

            let theirs = inbox.connect().await.expect("a connection");
            let keep = async {
                for _ in 0..6 {
                    sleep(lease / 4).await;
                    let asked = Instant::now();
                    let lengths = inbox
                        .extend(&ours, std::slice::from_ref(&held.receipt))
                        .await;
                    let lengths = lengths.expect("an extension");
                    if renewed.elapsed() >= lease {
                        return false;
                    }
                    assert!(
                        matches!(lengths[..], [it] if is_right(it)),
                        "`extend` gave {lengths:?}"
                    );
                    renewed = asked;
                }
                true
            };
            let was_kept = tokio::select! {
                was_kept = keep => Some(was_kept),
                _ = next(&inbox, &theirs) => None,
            };
            match was_kept {
                Some(true) => return,
                None if renewed.elapsed() < lease => {
                    panic!("a message was delivered again, though its lease had been extended")
                }
                _ => {}
            }
        }
        panic!("no lease could be extended before it had ended");
    });
}

async fn next<A: Inbox>(inbox: &A, connection: &A::Connection) -> Delivery<A::Receipt> {
    let next = async {
        loop {
            let mut lot = inbox.receive(connection, 1).await.expect("a receive");
            assert!(lot.len() <= 1, "a receive took more than it had room for");
            if let Some(delivery) = lot.pop() {
                return delivery;
            }
        }
    };
    timeout(PATIENCE, next).await.expect("a message is missing")
}

fn send<B: Queued>(backend: &B, rows: Vec<Row>) -> Job {
    let encoder = Encoder::new(|row: &Row| match row.is_bad() {
        true => Ok(Message::new("not a row")),
        false => Message::json(row),
    });
    let sink = B::queue(&backend.address()).at_least_once();
    Pipeline::iter(rows).to(sink.sink_with(encoder))
}

async fn holding<B: Queued>(rows: Vec<Row>) -> B {
    let (backend, count) = (B::create().await, rows.len());
    expect_success(send(&backend, rows).run().await, 0);
    let stored = backend.count().await;
    assert!(
        stored == count,
        "{count} rows were sent, and {stored} are stored"
    );
    backend
}

fn rides_out<B: Queued>(fault: Fault) {
    block_on(async {
        let (backend, worker) = (B::create().await, Worker::new(ROWS as usize / 2));
        let begin = async || {
            let before = backend.faults_met().await;
            backend.set_fault(Some(fault)).await;
            before
        };
        let expect_met = async |before| {
            let now = backend.faults_met().await;
            assert!(
                now.is_none() || now > before,
                "no request met the fault {fault:?}"
            );
        };

        let (before, (sent, mut is_sent)) = (begin().await, watch::channel(()));
        let sending = async {
            expect_success(send(&backend, rows(ROWS)).run().await, 0);
            drop(sent);
        };
        tokio::join!(sending, hold(&backend, fault, before, is_sent.changed()));
        expect_met(before).await;

        let before = begin().await;
        let disturb = async {
            hold(&backend, fault, before, worker.is_stuck()).await;
            expect_met(before).await;
            worker.is_stuck().await;
            // The source may have taken every message by now, and then makes no call that this is for.
            let before = begin().await;
            worker.go_on();
            hold(&backend, fault, before, async {}).await;
        };
        let run = worker.empty(&backend, disturb).await;
        run.unwrap_or_else(|error| panic!("the run should succeed, but it failed: {error}"));
        worker.expect(&rows(ROWS));
    });
}

/// A sink that notes each row by its key, and gets stuck after so many until it is told to go on.
#[derive(Clone)]
struct Worker {
    rows: Arc<Mutex<BTreeMap<String, Row>>>,
    /// How many rows it has been given, and how many it may take.
    calls: watch::Sender<(usize, usize)>,
}

impl Worker {
    fn new(stuck_after: usize) -> Self {
        Self {
            rows: Arc::default(),
            calls: watch::Sender::new((0, stuck_after)),
        }
    }

    fn job<B: Queued>(&self, backend: &B) -> Job {
        let source = B::queue(&backend.address()).source::<Row>();
        let sink = Node::sink("worker", self.clone());
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip)).to(sink)
    }

    async fn is_stuck(&self) {
        let mut calls = self.calls.subscribe();
        let stuck = timeout(PATIENCE, calls.wait_for(|(calls, most)| calls > most)).await;
        assert!(stuck.is_ok(), "rows are missing");
    }

    fn go_on(&self) {
        self.calls.send_modify(|(_, most)| *most = usize::MAX);
    }

    /// Runs until `first` has ended and the queue is empty.
    async fn empty<B: Queued>(&self, backend: &B, first: impl Future) -> Result<Report, RunError> {
        let is_empty = async {
            first.await;
            let (began, patience) = (Instant::now(), B::LEASE.unwrap_or_default() * 2 + PATIENCE);
            while let left @ 1.. = backend.count().await {
                assert!(
                    began.elapsed() < patience,
                    "{left} messages stay in the queue"
                );
                sleep(Duration::from_millis(50)).await;
            }
        };
        self.job(backend).run_until(is_empty, PATIENCE).await
    }

    fn expect(&self, expected: &[Row]) {
        let rows = self.rows.lock().expect("nothing panics with it");
        expect_rows(&Vec::from_iter(rows.values().cloned()), expected);
    }
}

impl Sink for Worker {
    type Item = Row;

    async fn write(&mut self, row: &Row, cx: &Context) -> Result<(), Failure> {
        (self.rows.lock().expect("nothing panics with it"))
            .insert(cx.key().to_string(), row.clone());
        self.calls.send_modify(|(calls, _)| *calls += 1);
        let mut calls = self.calls.subscribe();
        let _ = calls.wait_for(|(calls, most)| calls <= most).await;
        Ok(())
    }
}

/// Counts the rows that failed as `Unknown`.
#[derive(Clone, Default)]
struct InDoubt(watch::Sender<usize>);

impl Sink for InDoubt {
    type Item = DeadLetter<Row>;

    async fn write(&mut self, letter: &DeadLetter<Row>, _: &Context) -> Result<(), Failure> {
        let is_in_doubt = letter.verdict == Verdict::Unknown;
        self.0
            .send_modify(|count| *count += usize::from(is_in_doubt));
        Ok(())
    }
}
