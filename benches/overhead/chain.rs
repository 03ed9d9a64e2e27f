//! Three transforms in a row, one call at a time in each.

use std::io;

use futures::{StreamExt, stream};
use pumps::Concurrency;
use steadline::{Output, Pipeline, source, transform};

use crate::peers::{Stack, tower};
use crate::race::{BARE, On, Race, Table};
use crate::work::{Ready, Woken, Work, drain, mix, run};

#[transform(item_retry = 3, node_restart = 3, circuit_breaker, timeout = "2s")]
pub(crate) async fn stage<W: Work>(item: &u64) -> io::Result<u64> {
    W::call(*item, 1).await
}

#[source]
async fn count(#[output] out: &mut Output<u64>, items: u64) -> io::Result<()> {
    for item in 0..items {
        out.send(item).await?;
    }
    Ok(())
}

pub(crate) async fn ours<W: Work>(input: Pipeline<u64>) -> u64 {
    run(input
        .then(stage::<W>())
        .then(stage::<W>())
        .then(stage::<W>()))
    .await
}

/// `stage` is called once for each of the three.
pub(crate) async fn with_then<S, F>(items: u64, stage: impl Fn() -> S) -> u64
where
    S: FnMut(u64) -> F,
    F: Future<Output = u64>,
{
    drain(
        stream::iter(0..items)
            .then(stage())
            .then(stage())
            .then(stage()),
    )
    .await
}

pub(crate) fn expert<W: Work>(items: u64) -> impl Future<Output = u64> + Send {
    with_then(items, || {
        let stack = Stack::new();
        move |item| stack.expert::<W>(item)
    })
}

pub(crate) fn bare<W: Work>(items: u64) -> impl Future<Output = u64> + Send {
    with_then(items, || {
        |item| async move { W::call(item, 1).await.expect("no failure") }
    })
}

async fn with_pumps<W: Work>(items: u64) -> u64 {
    let mut pipeline = pumps::Pipeline::from_iter(0..items);
    for stack in [Stack::new(), Stack::new(), Stack::new()] {
        let stage = move |item| stack.expert::<W>(item);
        pipeline = pipeline.map(stage, Concurrency::serial()).backpressure(256);
    }
    let (mut outputs, _running) = pipeline.build();
    drain(stream::poll_fn(|cx| outputs.poll_recv(cx))).await
}

fn race<W: Work>(name: &str, on: On, items: u64) -> Race {
    let backon = || {
        let stack = Stack::new();
        move |item| stack.backon::<W>(item)
    };
    Race::new(name, on, items, |items| ours::<W>(Pipeline::iter(0..items)))
        .against("expert", expert::<W>)
        .against("backon + failsafe", move |items| with_then(items, backon))
        .against("tower-resilience", |items| with_then(items, tower::<W>))
        .against("pumps", with_pumps::<W>)
        .against(BARE, bare::<W>)
}

struct Order {
    id: u64,
    total: u64,
}

#[transform(item_retry = 3, node_restart = 3, circuit_breaker, timeout = "2s")]
async fn price(order: &Order) -> io::Result<Order> {
    let total = Ready::call(order.total, 1).await?;
    Ok(Order { total, ..*order })
}

fn orders() -> Race {
    let orders = |items| (0..items).map(|id| Order { id, total: id });
    let ours = move |items| async move {
        let priced = (0..4).fold(Pipeline::iter(orders(items)), |it, _| it.then(price()));
        let all = priced.map(|it| it.id ^ it.total).collect().await;
        all.expect("no failure").into_iter().fold(0, mix)
    };
    let expert = move |items| async move {
        let [a, b, c, d] = [(); 4].map(|()| {
            let stack = Stack::new();
            move |order: Order| async move {
                let total = stack.expert::<Ready>(order.total).await;
                Order { total, ..order }
            }
        });
        let priced = stream::iter(orders(items)).then(a).then(b).then(c).then(d);
        let all: Vec<_> = priced.map(|it| it.id ^ it.total).collect().await;
        all.into_iter().fold(0, mix)
    };
    let name = "4 transforms with a 16-byte item, ready, then map and collect";
    Race::new(name, On::OneThread, 300_000, ours).against("expert", expert)
}

pub(crate) fn rows(table: &Table) {
    table.row(race::<Ready>("3 transforms, ready", On::OneThread, 300_000));
    table.row(race::<Ready>(
        "3 transforms, ready, 2 threads",
        On::TwoThreads,
        300_000,
    ));
    table.row(race::<Woken>("3 transforms, woken", On::OneThread, 30_000));
    table.row(orders());
    let from_source = |items| ours::<Ready>(Pipeline::new(count(items)));
    let name = "3 transforms, ready, from a `#[source]`";
    table.row(
        Race::new(name, On::OneThread, 300_000, from_source).against("expert", expert::<Ready>),
    );
}
