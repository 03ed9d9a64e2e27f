//! One transform with many calls in flight, whose results keep their order.

use std::io;
use std::time::Duration;

use futures::{StreamExt, stream};
use futures_buffered::BufferedStreamExt;
use steadline::{Context, Pipeline, transform};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::chain::stage;
use crate::peers::{BACKOFF, Stack};
use crate::race::{BARE, On, Race, Table};
use crate::work::{Flaky, Woken, Work, drain, run};

pub(crate) fn rows(table: &Table) {
    for calls in [48, 1024] {
        let each = |items| {
            let stack = Stack::new();
            stream::iter(0..items).map(move |item| stack.expert::<Woken>(item))
        };
        let bare = |items| stream::iter(0..items).map(|item| Woken::call(item, 1));
        let ours =
            move |items| run(Pipeline::iter(0..items).then(stage::<Woken>().concurrency(calls)));
        table.row(
            Race::new(
                &format!("concurrency {calls}, woken"),
                On::OneThread,
                100_000,
                ours,
            )
            .against("expert + futures-buffered", move |items| {
                drain(each(items).buffered_ordered(calls))
            })
            .against("expert + futures", move |items| {
                drain(each(items).buffered(calls))
            })
            .against(BARE, move |items| {
                drain(bare(items).buffered_ordered(calls).map(Result::unwrap))
            }),
        );
    }
}

/// A service that takes 10 ms, and fails 2% of attempts.
struct Service;

impl Work for Service {
    async fn call(item: u64, attempt: u32) -> io::Result<u64> {
        sleep(Duration::from_millis(10)).await;
        Flaky::<2>::call(item, attempt).await
    }
}

const CALLS: usize = 64;

#[transform(
    item_retry(retries = 5, backoff = constant("200ms"), jitter = none),
    circuit_breaker,
    timeout = "2s",
    concurrency = CALLS,
)]
async fn ask(item: &u64, #[context] cx: &Context) -> io::Result<u64> {
    Service::call(*item, cx.attempt()).await
}

pub(crate) fn faults(table: &Table) {
    let plain = |items| {
        let stack = Stack::with(5, BACKOFF, 5);
        drain(
            stream::iter(0..items)
                .map(|item| stack.backon::<Service>(item))
                .buffered(CALLS),
        )
    };
    let tuned = |items| async move {
        let (stack, slots) = (Stack::with(5, BACKOFF, 5), &Semaphore::new(CALLS));
        let call = move |item, attempt| async move {
            let _slot = slots.acquire().await;
            Service::call(item, attempt).await
        };
        let calls =
            stream::iter(0..items).map(|item| stack.retry(move |attempt| call(item, attempt)));
        drain(calls.buffered(CALLS * 64)).await
    };
    let name = "20,000 calls of 10 ms, concurrency 64, 2% fail";
    table.row(
        Race::new(name, On::VirtualTime, 20_000, |items| {
            run(Pipeline::iter(0..items).then(ask()))
        })
        .against("backon + `buffered(64)`", plain)
        .against("a window of 4096 and a semaphore", tuned),
    );
}
