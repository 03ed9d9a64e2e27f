//! An item that succeeds allocates nothing. The allocator counts for the whole process, so this is
//! a program of its own with one test.

use std::alloc::System;
use std::hint::black_box;
use std::io;
use std::time::Duration;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use steadline::{CircuitBreaker, Job, Pipeline, sink, transform};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[transform]
async fn double(item: &u64, waits: bool) -> io::Result<u64> {
    if waits && item.is_multiple_of(3) {
        tokio::task::yield_now().await;
    }
    Ok(item * 2)
}

/// It cannot be cloned, so a node that retries it shows that none is needed.
struct Record<const BYTES: usize>([u8; BYTES]);

#[transform]
async fn first_byte<const BYTES: usize>(record: &Record<BYTES>) -> io::Result<u64> {
    Ok(record.0[0].into())
}

fn records<const BYTES: usize>(count: u64) -> Job {
    let records = Pipeline::iter((0..count).map(|_| Record([1; BYTES])));
    records.then(first_byte::<BYTES>()).to(one())
}

#[sink]
fn one(item: &u64) {
    black_box(item);
}

#[sink(batch = 10)]
fn many(items: &[u64]) {
    black_box(items);
}

fn jobs(items: u64) -> [(&'static str, Job); 6] {
    let input = || Pipeline::iter(0..items);
    let guarded = double(true)
        .timeout(Duration::from_secs(1))
        .node_restart(3)
        .circuit_breaker(CircuitBreaker::DEFAULT);
    let steps = input().map(Some).flatten().filter(|item| item % 2 == 0);
    [
        ("plain", input().then(double(false)).to(one())),
        ("guarded", input().then(guarded).to(one())),
        (
            "concurrent",
            input().then(double(true).concurrency(16)).to(one()),
        ),
        ("steps and batches", steps.to(many())),
        ("256-byte items", records::<256>(items)),
        ("64 KiB items", records::<65_536>(items / 20)),
    ]
}

/// How often the allocator was asked, and for how many bytes.
async fn cost(job: Job) -> (usize, usize) {
    let region = Region::new(ALLOCATOR);
    job.run().await.unwrap();
    let used = region.change();
    (used.allocations + used.reallocations, used.bytes_allocated)
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_items_take_no_more_memory() {
    for ((name, short), (_, long)) in jobs(10_000).into_iter().zip(jobs(100_000)) {
        let (short, long) = (cost(short).await, cost(long).await);
        // Each buffer may still double once or twice.
        assert!(
            long.0 <= short.0 + 16 && long.1 <= short.1 * 2,
            "{name}: {short:?}, then {long:?}"
        );
    }
}
