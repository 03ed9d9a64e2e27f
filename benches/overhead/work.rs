//! The calls that every contender wraps, and the checksum that shows that they agree.

use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{Stream, StreamExt};
use steadline::{Pipeline, sink};

/// One attempt at one item.
pub(crate) trait Work: Send + Sync + 'static {
    fn call(item: u64, attempt: u32) -> impl Future<Output = io::Result<u64>> + Send;
}

/// It could fail, for all that the compiler knows.
#[inline]
pub(crate) fn compute(item: u64) -> io::Result<u64> {
    match black_box(item) {
        u64::MAX => Err(io::ErrorKind::TimedOut.into()),
        item => Ok(item * 3 + 1),
    }
}

pub(crate) struct Ready;

impl Work for Ready {
    async fn call(item: u64, _: u32) -> io::Result<u64> {
        compute(item)
    }
}

/// Waits until the scheduler wakes it, so that nobody can just poll it again in place.
pub(crate) struct Woken;

impl Work for Woken {
    async fn call(item: u64, _: u32) -> io::Result<u64> {
        tokio::task::yield_now().await;
        compute(item)
    }
}

/// Keeps a core busy for about `MICROS` microseconds.
pub(crate) struct Busy<const MICROS: u64>;

impl<const MICROS: u64> Work for Busy<MICROS> {
    async fn call(item: u64, _: u32) -> io::Result<u64> {
        spin(item, MICROS)
    }
}

#[inline(never)]
pub(crate) fn spin(item: u64, micros: u64) -> io::Result<u64> {
    black_box((0..micros * 750).fold(item, |state, _| (state ^ state >> 7).wrapping_mul(3)));
    compute(item)
}

/// Fails this share of attempts, and the same ones for every contender.
pub(crate) struct Flaky<const PERCENT: u64>;

impl<const PERCENT: u64> Work for Flaky<PERCENT> {
    async fn call(item: u64, attempt: u32) -> io::Result<u64> {
        if fastrand::Rng::with_seed(item << 8 | u64::from(attempt)).u64(..100) < PERCENT {
            return Err(io::ErrorKind::TimedOut.into());
        }
        compute(item)
    }
}

/// Depends on the order of the items too.
#[inline]
pub(crate) fn mix(checksum: u64, item: u64) -> u64 {
    checksum.rotate_left(1) ^ item
}

#[sink]
fn add(item: u64, checksum: &AtomicU64) {
    checksum.store(mix(checksum.load(Relaxed), item), Relaxed);
}

pub(crate) async fn run(pipeline: Pipeline<u64>) -> u64 {
    let checksum = Arc::new(AtomicU64::new(0));
    let run = pipeline.to(add(checksum.clone())).run().await;
    run.expect("the run succeeds");
    checksum.load(Relaxed)
}

pub(crate) async fn drain(items: impl Stream<Item = u64>) -> u64 {
    items
        .fold(0, |checksum, item| std::future::ready(mix(checksum, item)))
        .await
}
