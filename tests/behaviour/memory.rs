//! A node that is told its items' size holds only so many bytes.

use steadline::testing::Faults;
use steadline::{Pipeline, sink, transform};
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
