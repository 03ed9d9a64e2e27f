//! What single options cost, in a short run and a long one. No limit here is ever reached.

use std::io;

use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use steadline::{Concurrency, Context, Mark, Marked, Pipeline, Quota, Rate, transform};

use crate::chain::stage;
use crate::peers::Stack;
use crate::race::{BARE, On, Race, Table};
use crate::steps::{run_all, sum};
use crate::work::{Ready, Woken, Work, compute, drain, run};

const BATCH: usize = 64;
const UNREACHED: Rate = Rate::per_second(u32::MAX);

pub(crate) fn rows(table: &Table) {
    for (size, items) in [("1,000", 1000), ("200,000", 200_000)] {
        for race in [rate_limit, quota, unordered, auto, batches, restarts] {
            table.row(race(items).named(|option| format!("{option}, {size} items")));
        }
    }
}

fn unlimited(items: u64) -> impl Future<Output = u64> {
    run(Pipeline::iter(0..items).then(stage::<Ready>()))
}

fn rate_limit(items: u64) -> Race {
    let ours = |items| run(Pipeline::iter(0..items).then(stage::<Ready>().rate_limit(UNREACHED)));
    Race::new("with `rate_limit`", On::OneThread, items, ours).against(BARE, unlimited)
}

fn quota(items: u64) -> Race {
    let ours = |items| {
        let quota = Quota::new().calls(UNREACHED).units(UNREACHED);
        let node = stage::<Ready>().quota(quota).cost(|item| item % 4);
        run(Pipeline::iter(0..items).then(node))
    };
    Race::new("with a quota and a `cost`", On::OneThread, items, ours).against(BARE, unlimited)
}

fn unordered(items: u64) -> Race {
    let ours = |items| {
        let node = stage::<Woken>().concurrency(48).ordered(false);
        run_all([Pipeline::iter(0..items).then(node)])
    };
    let expert = |items| {
        let stack = Stack::new();
        let calls = stream::iter(0..items).map(|item| stack.expert::<Woken>(item));
        sum(calls.buffered_unordered(48))
    };
    let name = "with `ordered = false`, concurrency 48, woken";
    Race::new(name, On::OneThread, items, ours).against("expert + futures-buffered", expert)
}

fn auto(items: u64) -> Race {
    let with = |calls: Concurrency| {
        move |items| run(Pipeline::iter(0..items).then(stage::<Woken>().concurrency(calls)))
    };
    let name = "with `concurrency = auto`, woken";
    Race::new(name, On::OneThread, items, with(Concurrency::AUTO)).against(BARE, with(48.into()))
}

#[transform(batch = BATCH, item_retry = 3, circuit_breaker, timeout = "2s")]
async fn many(items: &[u64]) -> io::Result<Vec<u64>> {
    items.iter().copied().map(compute).collect()
}

fn batches(items: u64) -> Race {
    let ours = |items| run(Pipeline::iter(0..items).then(many()));
    let expert = |items| {
        let stack = Stack::new();
        let call = move |batch: Vec<u64>| async move {
            stack.expert::<Ready>(0).await;
            let outputs: io::Result<Vec<_>> = batch.iter().copied().map(compute).collect();
            stream::iter(outputs.expect("no failure"))
        };
        drain(stream::iter(0..items).chunks(BATCH).then(call).flatten())
    };
    Race::new("with `batch = 64`", On::OneThread, items, ours).against("expert", expert)
}

#[transform(
    node_restart(restarts = 1, backoff = none, reset_after = 1),
    allow(retry_without_backoff)
)]
async fn fragile(item: &u64, #[context] cx: &Context) -> Result<u64, Marked> {
    if item % 100 == 99 && cx.previous_error().is_none() {
        return Err(io::Error::from(io::ErrorKind::BrokenPipe)).broken();
    }
    Ready::call(*item, 1).await.permanent()
}

fn restarts(items: u64) -> Race {
    let ours = |items| run(Pipeline::iter(0..items).then(fragile()));
    Race::new("with a restart every 100", On::OneThread, items, ours).against(BARE, unlimited)
}
