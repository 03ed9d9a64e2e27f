//! One edge call that is ready at once.

use std::io;

use futures::future::join;
use steadline::{CircuitBreaker, ReadPolicy, edge};

use crate::peers::Stack;
use crate::race::{BARE, On, Race, Table};
use crate::work::{Ready, Work};

#[edge(idempotent = true, using = policy, timeout = "2s")]
async fn timed(item: u64, policy: &ReadPolicy) -> io::Result<u64> {
    Ready::call(item, 1).await
}

#[edge(idempotent = true, using = policy, timeout = off)]
async fn untimed(item: u64, policy: &ReadPolicy) -> io::Result<u64> {
    Ready::call(item, 1).await
}

fn policy() -> &'static ReadPolicy {
    Box::leak(Box::new(
        ReadPolicy::new().circuit_breaker(CircuitBreaker::DEFAULT),
    ))
}

async fn sum<F: Future<Output = u64>>(items: u64, call: impl Fn(u64) -> F) -> u64 {
    let mut sum = 0;
    for item in 0..items {
        sum += call(item).await;
    }
    sum
}

/// Each of two tasks makes every call, so the figure is the time of one call.
async fn on_both<F>(items: u64, call: impl Fn(u64) -> F + Copy + Send + 'static) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let task = || tokio::spawn(sum(items, call));
    let (first, second) = join(task(), task()).await;
    first.expect("no panic") + second.expect("no panic")
}

pub(crate) fn rows(table: &Table) {
    let (policy, stack) = (policy(), Stack::new());
    let ours = move |item| async move { timed(item, policy).await.expect("no failure") };
    let bare = |item| async move { Ready::call(item, 1).await.expect("no failure") };
    table.row(
        Race::new(
            "one edge call, ready",
            On::OneThread,
            500_000,
            move |items| sum(items, ours),
        )
        .against("expert", move |items| {
            sum(items, |item| stack.expert::<Ready>(item))
        })
        .against("backon + failsafe", move |items| {
            sum(items, |item| stack.backon::<Ready>(item))
        })
        .against(BARE, move |items| sum(items, bare)),
    );

    let ours = move |item| async move { untimed(item, policy).await.expect("no failure") };
    let name = "one edge call, 2 threads sharing its breaker";
    table.row(
        Race::new(name, On::TwoThreads, 500_000, move |items| {
            on_both(items, ours)
        })
        .against("expert", move |items| {
            on_both(items, |item| stack.untimed::<Ready>(item))
        }),
    );
}
