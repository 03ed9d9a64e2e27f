//! A node that knows its items' size holds only so many bytes, and so does the queue before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use steadline::testing::Faults;
use steadline::{Job, Pipeline, sink, transform};
use tokio::time::sleep;

use crate::rig::*;

const MIB: usize = 1 << 20;

fn size(mebibytes: &u64) -> usize {
    *mebibytes as usize * MIB
}

#[transform(concurrency = 1000, bytes = size, max_bytes = 10 * MIB)]
async fn large(item: &u64, starts: &Log<u64>) -> u64 {
    starts.push(*item);
    sleep(secs(1)).await;
    *item
}

#[tokio::test(start_paused = true)]
async fn it_takes_no_more_once_it_holds_its_limit_but_always_one() {
    let starts = Log::default();
    Pipeline::iter([4, 4, 4, 4, 50, 1])
        .then(large(starts.clone()))
        .discard()
        .await
        .unwrap();
    assert_eq!(
        starts.timeline(|it| it),
        "4@0 4@0 4@0 4@1000 50@1000 1@2000"
    );
}

#[tokio::test(start_paused = true)]
async fn results_that_wait_for_an_earlier_one_count_too() {
    let rig = Rig::new(Faults::new().fail([0], 3, steadline::Verdict::Transient));
    let node = rig
        .echo()
        .concurrency(4)
        .item_retry(retries(3))
        .bytes(|_| 16 * MIB);
    rig.run(numbers(6).then(node)).await.unwrap();
    assert_eq!(rig.calls(), "0@0 1@0 2@0 3@0 0@100 0@200 0@300 4@300 5@300");
}

#[sink(batch = 1000, linger = "1h", bytes = size)]
fn write(batch: &[u64], batches: &Log<usize>) {
    batches.push(batch.len());
}

#[tokio::test(start_paused = true)]
async fn a_batch_closes_at_8_mib_or_when_the_node_is_full() {
    for (max_bytes, expected) in [(64, &[8, 8, 4][..]), (5, &[5, 5, 5, 5])] {
        let batches = Log::default();
        let sink = write(batches.clone()).max_bytes(max_bytes << 20);
        let report = Pipeline::iter([1; 20]).to(sink).await.unwrap();
        assert_eq!(batches.values(), expected);
        assert!(report.elapsed() < secs(1));
    }
}

/// The most items that had been read and not yet written, in the second half of a job.
async fn most_ahead(
    items: usize,
    job: impl FnOnce(Pipeline<usize>, Arc<AtomicUsize>) -> Job,
) -> usize {
    let [written, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (seen, noted) = (written.clone(), most.clone());
    let input = (0..items).inspect(move |&read| {
        if read >= items / 2 {
            noted.fetch_max(read + 1 - seen.load(Relaxed), Relaxed);
        }
    });
    job(Pipeline::iter(input), written).await.unwrap();
    most.load(Relaxed)
}

#[sink]
fn one(_page: &[u8], written: &AtomicUsize) {
    written.fetch_add(1, Relaxed);
}

#[tokio::test(start_paused = true)]
async fn few_large_items_are_queued_however_quick_the_node_is() {
    let pages = |bytes| {
        move |it: Pipeline<_>, written: Arc<_>| it.map(move |_| vec![0; bytes]).to(one(written))
    };
    assert!(most_ahead(5000, pages(1)).await > 500);
    assert!(most_ahead(5000, pages(100_000)).await <= 4);

    let told = |it: Pipeline<_>, written: Arc<_>| {
        let sink = one(written).bytes(|_| 100_000).max_bytes(100_000);
        it.map(|_| vec![0]).to(sink)
    };
    assert!(most_ahead(5000, told).await <= 5);
}

#[sink(batch = 1000, linger = "1h")]
async fn many(batch: &[usize], written: &AtomicUsize) {
    sleep(secs(1)).await;
    written.fetch_add(batch.len(), Relaxed);
}

#[tokio::test(start_paused = true)]
async fn a_slow_node_has_only_a_few_batches_queued() {
    let hundreds = |it: Pipeline<_>, written: Arc<_>| it.to(many(written).batch(100));
    assert!(most_ahead(5000, hundreds).await <= 400);
}
