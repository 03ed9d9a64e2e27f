//! One edge call.

use std::io;

use futures::future::join;
use steadline::{CircuitBreaker, ReadPolicy, edge};

use crate::peers::Stack;
use crate::race::{BARE, On, Race, Table};
use crate::work::{Ready, Woken, Work};

#[edge(idempotent = true, using = policy, timeout = "2s")]
async fn timed<W: Work>(item: u64, policy: &ReadPolicy) -> io::Result<u64> {
    W::call(item, 1).await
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

fn one_call<W: Work>(name: &str, items: u64) -> Race {
    let (policy, stack) = (policy(), Stack::new());
    let ours = move |item| async move { timed::<W>(item, policy).await.expect("no failure") };
    let (expert, backon) = (
        |item| stack.expert::<W>(item),
        |item| stack.backon::<W>(item),
    );
    let bare = |item| async move { W::call(item, 1).await.expect("no failure") };
    Race::new(name, On::OneThread, items, move |items| sum(items, ours))
        .against("expert", move |items| sum(items, expert))
        .against("backon + failsafe", move |items| sum(items, backon))
        .against(BARE, move |items| sum(items, bare))
}

pub(crate) fn rows(table: &Table) {
    table.row(one_call::<Ready>("one edge call, ready", 500_000));
    table.row(one_call::<Woken>("one edge call, woken", 50_000));

    let (policy, stack) = (policy(), Stack::new());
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
