//! The hand-offs between nodes, on real threads and at full speed. A lost wake-up shows as a hang.

use std::io;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use steadline::{
    Backoff, Context, ItemRetry, Mark, Marked, Output, Pipeline, Settlement, sink, source,
    transform,
};
use tokio::sync::Notify;
use tokio::task::yield_now;

const AT_ONCE: ItemRetry = ItemRetry::new(1).backoff(Backoff::none());

/// What has happened to each number that the source may send.
struct Tally {
    written: Vec<AtomicU8>,
    sent: AtomicU64,
    returned: Mutex<Vec<(u64, Settlement)>>,
    /// The sink fails at the first number, and signals at the second.
    fails_at: Option<u64>,
    signals_at: Option<u64>,
    signal: Notify,
}

impl Tally {
    fn new(items: u64, fails_at: Option<u64>, signals_at: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            written: (0..items).map(|_| AtomicU8::new(0)).collect(),
            sent: AtomicU64::new(0),
            returned: Mutex::default(),
            fails_at,
            signals_at,
            signal: Notify::new(),
        })
    }

    fn writes(&self, number: u64) -> u8 {
        self.written[number as usize].load(Relaxed)
    }

    /// Every token is back once, and is settled only if both halves of its item were written.
    fn settled(&self) -> u64 {
        let mut returned = self.returned.lock().unwrap();
        returned.sort_by_key(|(token, _)| *token);
        let tokens = returned.iter().map(|(token, _)| *token);
        assert!(tokens.eq(0..self.sent.load(Relaxed)));
        for &(token, settlement) in &*returned {
            assert!(self.writes(token) <= 2);
            assert!(settlement == Settlement::Abandoned || self.writes(token) == 2);
        }
        (returned.iter().filter(|it| it.1 == Settlement::Settled)).count() as u64
    }
}

#[source]
async fn numbers(#[output] out: &mut Output<u64>, tally: Arc<Tally>) -> io::Result<()> {
    let taker = tally.clone();
    let mut out = out.track(move |tokens: Vec<u64>, settlement| {
        let early = |&token: &u64| settlement == Settlement::Settled && taker.writes(token) < 2;
        assert!(!tokens.iter().any(early));
        let returned = tokens.into_iter().map(|token| (token, settlement));
        taker.returned.lock().unwrap().extend(returned);
        async { io::Result::Ok(()) }
    });
    for number in 0..tally.written.len() as u64 {
        tally.sent.fetch_add(1, Relaxed);
        out.send(number, number, number).await?;
    }
    Ok(())
}

/// Ends at once, after a yield, after a wake-up from another thread, or after a retry.
#[transform(item_retry = AT_ONCE)]
async fn uneven(number: &u64, #[context] cx: &Context) -> Result<u64, Marked> {
    match number % 13 {
        0 if cx.attempt() == 1 => Err(io::Error::other("busy")).refused()?,
        1..=3 => tokio::spawn(async {}).await.fatal()?,
        4 | 5 => yield_now().await,
        _ => {}
    }
    Ok(*number)
}

#[sink(batch = 37)]
async fn tick_off(numbers: &[u64], tally: &Tally) -> io::Result<()> {
    if tally.signals_at.is_some_and(|at| numbers.contains(&at)) {
        tally.signal.notify_one();
    }
    if tally.fails_at.is_some_and(|at| numbers.contains(&at)) {
        return Err(io::Error::other("no"));
    }
    yield_now().await;
    for &number in numbers {
        tally.written[number as usize].fetch_add(1, Relaxed);
    }
    Ok(())
}

fn job(tally: &Arc<Tally>, concurrency: usize) -> steadline::Job {
    Pipeline::new(numbers(tally.clone()))
        .map(|number| vec![number; 2])
        .flatten()
        .then(uneven().concurrency(concurrency).ordered(false))
        .batch(5, Duration::ZERO)
        .flatten()
        .to(tick_off(tally.clone()).concurrency(3))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_long_chain_keeps_every_item_in_order() {
    const ITEMS: u64 = 30_000;
    let mut pipeline = Pipeline::iter(0..ITEMS);
    for concurrency in [1, 200, 2, 1, 65] {
        pipeline = pipeline.then(uneven().concurrency(concurrency));
    }
    assert!(pipeline.collect().await.unwrap().into_iter().eq(0..ITEMS));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn plain_functions_hand_items_across_threads() {
    const ITEMS: u64 = 5_000;

    #[source]
    fn counted(#[output] out: &mut Output<u64>) -> io::Result<()> {
        Ok((0..ITEMS).try_for_each(|number| out.blocking_send(number))?)
    }

    #[transform(blocking, concurrency = 4)]
    fn same(number: &u64) -> u64 {
        *number
    }

    let items = Pipeline::new(counted()).then(same()).into_stream();
    let items: Vec<_> = items.map(Result::unwrap).collect().await;
    assert!(items.into_iter().eq(0..ITEMS));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tokens_come_back_under_load() {
    const ITEMS: u64 = 30_000;
    let tally = Tally::new(ITEMS, None, None);
    job(&tally, 100).run().await.unwrap();
    assert_eq!(tally.settled(), ITEMS);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_failure_at_any_moment_settles_only_what_was_written() {
    for round in 0..150 {
        let tally = Tally::new(1_000, Some(round), None);
        let error = job(&tally, 1 + round as usize % 4).run().await.unwrap_err();
        assert_eq!(error.node(), "tick_off");
        assert!(tally.settled() < tally.sent.load(Relaxed));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_stop_at_any_moment_finishes_what_was_read() {
    for round in 0..150 {
        let tally = Tally::new(1_000, None, Some(round));
        let job = job(&tally, 1 + round as usize % 4);
        let report = job.run_until(tally.signal.notified(), Duration::MAX).await;
        assert_eq!(tally.settled(), report.unwrap().nodes()[0].read);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_drop_at_any_moment_ends_every_task() {
    for round in 0..150 {
        let tally = Tally::new(1_000, None, Some(round));
        tokio::select! {
            result = job(&tally, 1 + round as usize % 4).run() => drop(result.unwrap()),
            () = tally.signal.notified() => {}
        }
        // Each node holds the tally until its task is dropped.
        while Arc::strong_count(&tally) > 1 {
            yield_now().await;
        }
    }
}
