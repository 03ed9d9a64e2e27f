//! The pipeline's own steps, beside the plain futures or `HashMap` code that each replaces.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::channel::mpsc;
use futures::{SinkExt, Stream, StreamExt, stream};
use steadline::{Output, Pipeline, aggregate, join, sink, source};

use crate::race::{On, Race, Table};
use crate::work::{drain, mix, run};

const PLAIN: &str = "plain";
const BATCH: usize = 100;
const CHANNEL: usize = 256;

pub(crate) fn rows(table: &Table) {
    table.row(collect(500_000));
    table.row(into_stream(500_000));
    for (size, items) in [("50,000", 50_000), ("500,000", 500_000)] {
        let races = [
            batch, flatten, broadcast, route, merge, totals, joined, tracked,
        ];
        for race in races {
            table.row(race(items).named(|step| format!("{step}, {size} items")));
        }
    }
}

fn numbers(items: u64) -> impl Iterator<Item = u64> + Send {
    (0..items).map(black_box)
}

fn ours(items: u64) -> Pipeline<u64> {
    Pipeline::iter(numbers(items))
}

fn theirs(items: u64) -> impl Stream<Item = u64> + Send {
    stream::iter(numbers(items))
}

#[sink(batch = BATCH)]
fn add_batch(items: &[u64], sum: &AtomicU64) {
    sum.store(sum.load(Relaxed) + items.iter().sum::<u64>(), Relaxed);
}

#[sink]
fn add_any(item: u64, sum: &mut Sum) {
    sum.local = sum.local.wrapping_add(item);
}

/// Adds to a shared total when it is dropped, for outputs that come in any order.
struct Sum {
    local: u64,
    total: Arc<AtomicU64>,
}

impl Drop for Sum {
    fn drop(&mut self) {
        self.total.fetch_add(self.local, Relaxed);
    }
}

pub(crate) async fn run_all<const N: usize>(branches: [Pipeline<u64>; N]) -> u64 {
    let total = Arc::new(AtomicU64::new(0));
    let jobs = branches.map(|branch| {
        let (local, total) = (0, total.clone());
        branch.to(add_any(Sum { local, total }))
    });
    let job = jobs.into_iter().reduce(|all, job| all.and(job));
    job.expect("a branch").run().await.expect("no failure");
    total.load(Relaxed)
}

pub(crate) fn sum(items: impl Stream<Item = u64>) -> impl Future<Output = u64> {
    items.fold(0, |sum: u64, item| ready(sum.wrapping_add(item)))
}

fn collect(items: u64) -> Race {
    let collected = |items| async move {
        let kept = ours(items)
            .map(|item| item * 3)
            .filter(|item| item % 2 == 0);
        kept.collect()
            .await
            .expect("no failure")
            .into_iter()
            .fold(0, mix)
    };
    let plain = |items| async move {
        let kept = theirs(items)
            .map(|item| item * 3)
            .filter(|item| ready(item % 2 == 0));
        kept.collect::<Vec<_>>().await.into_iter().fold(0, mix)
    };
    Race::new("map, filter and collect", On::OneThread, items, collected).against(PLAIN, plain)
}

fn into_stream(items: u64) -> Race {
    let through = |items| {
        let results = Pipeline::stream(theirs(items)).into_stream();
        drain(results.map(|item| item.expect("no failure")))
    };
    Race::new("from a stream into a stream", On::OneThread, items, through)
        .against(PLAIN, |items| drain(theirs(items)))
}

fn batch(items: u64) -> Race {
    let batched = |items| async move {
        let total = Arc::new(AtomicU64::new(0));
        let job = ours(items).to(add_batch(total.clone()).linger(Duration::from_secs(1)));
        job.run().await.expect("no failure");
        total.load(Relaxed)
    };
    Race::new("batch", On::OneThread, items, batched).against(PLAIN, |items| {
        sum(theirs(items).chunks(BATCH).map(|it| it.iter().sum()))
    })
}

fn flatten(items: u64) -> Race {
    let parts = |items| numbers(items / 4).map(|item| vec![item; 4]);
    let flat = move |items| run(Pipeline::iter(parts(items)).flatten());
    Race::new("flatten", On::OneThread, items, flat).against(PLAIN, move |items| {
        drain(stream::iter(parts(items)).flat_map(stream::iter))
    })
}

/// Two branches that each go at their own pace, behind a bounded channel.
async fn two_channels(items: u64, wants: impl Fn(usize, u64) -> bool) -> u64 {
    let [(first, a), (second, b)] = [(); 2].map(|()| mpsc::channel(CHANNEL));
    let deal = async {
        let mut senders = [first, second];
        for item in numbers(items) {
            for (branch, sender) in senders.iter_mut().enumerate() {
                if wants(branch, item) {
                    sender.feed(item).await.expect("the branch runs");
                }
            }
        }
    };
    let ((), a, b) = futures::join!(deal, sum(a), sum(b));
    a + b
}

fn broadcast(items: u64) -> Race {
    let both = |items| run_all(ours(items).broadcast::<2>());
    Race::new("broadcast", On::OneThread, items, both)
        .against(PLAIN, |items| two_channels(items, |_, _| true))
}

fn route(items: u64) -> Race {
    let either = |items| {
        let mut routes = ours(items).route();
        run_all([routes.when(|item| item % 2 == 0), routes.otherwise()])
    };
    Race::new("route", On::OneThread, items, either).against(PLAIN, |items| {
        two_channels(items, |branch, item| item % 2 == branch as u64)
    })
}

fn merge(items: u64) -> Race {
    let merged = |items| run_all([ours(items / 2).merge(ours(items / 2))]);
    Race::new("merge", On::OneThread, items, merged).against(PLAIN, |items| {
        sum(stream::select(theirs(items / 2), theirs(items / 2)))
    })
}

#[aggregate]
fn total(item: &u64, sum: &mut u64) {
    *sum += item;
}

/// One key for every hundred items, in no order.
fn key(item: u64, items: u64) -> u64 {
    ((item.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * (items / 100)) >> 32
}

fn totals(items: u64) -> Race {
    let folded = |items| {
        let totals = ours(items).aggregate(move |&item| key(item, items), total());
        run_all([totals.map(|(key, sum)| key ^ sum)])
    };
    let plain = |items| async move {
        let add = |mut totals: HashMap<_, u64>, item| {
            *totals.entry(key(item, items)).or_default() += item;
            totals
        };
        let totals = numbers(items).fold(HashMap::new(), add);
        totals.into_iter().map(|(key, sum)| key ^ sum).sum()
    };
    Race::new("aggregate", On::OneThread, items, folded).against(PLAIN, plain)
}

#[join]
fn pair(left: &u64, right: &u64) -> u64 {
    left ^ right
}

fn joined(items: u64) -> Race {
    let paired = |items| {
        let left_key = move |&item: &u64| key(item, items);
        run(ours(items).join(ours(items / 100), left_key, |&item| item, pair()))
    };
    let plain = |items| {
        let mut table = HashMap::<_, Vec<_>>::new();
        numbers(items / 100).for_each(|item| table.entry(item).or_default().push(item));
        let mut checksum = 0;
        async move {
            for left in numbers(items) {
                for right in table.get(&key(left, items)).into_iter().flatten() {
                    checksum = mix(checksum, left ^ right);
                }
            }
            checksum
        }
    };
    Race::new("join", On::OneThread, items, paired).against(PLAIN, plain)
}

#[source]
async fn messages(
    #[output] out: &mut Output<u64>,
    items: u64,
    acked: Arc<AtomicU64>,
) -> io::Result<()> {
    let mut out = out.track(move |tags: Vec<u64>, _| {
        acked.fetch_add(tags.iter().sum(), Relaxed);
        ready(Ok::<_, Infallible>(()))
    });
    for item in numbers(items) {
        out.send(item, item, item).await?;
    }
    Ok(())
}

fn tracked(items: u64) -> Race {
    let settled = |items| async move {
        let acked = Arc::new(AtomicU64::new(0));
        run(Pipeline::new(messages(items, acked.clone()))).await ^ acked.load(Relaxed)
    };
    // Each tag goes back to the source over a channel.
    let plain = |items| async move {
        let (ack, tags) = mpsc::unbounded();
        let written = theirs(items).inspect(move |&tag| ack.unbounded_send(tag).expect("a source"));
        let (written, acked) = futures::join!(drain(written), sum(tags));
        written ^ acked
    };
    Race::new("tracked items", On::OneThread, items, settled).against(PLAIN, plain)
}
