//! Every form of node function runs, and its expansion is clean under strict lints.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic, unused_lifetimes, unused_qualifications)]
// These are about the functions as written here, whose purpose is to try each form.
#![allow(
    clippy::needless_pass_by_value,
    clippy::trivially_copy_pass_by_ref,
    clippy::unnecessary_wraps,
    clippy::unused_async
)]

mod aliases;
mod derive;
mod errors;
mod generics;
mod options;
mod params;
mod sharing;
mod surroundings;

use std::fmt::Display;
use std::io;
use std::sync::{Arc, Mutex};

use steadline::{
    Classify, Context, DeadLetter, Output, Pipeline, Verdict, sink, source, transform,
};

type Log<T> = Arc<Mutex<Vec<T>>>;

#[derive(Debug, thiserror::Error, Classify)]
enum PriceError {
    #[error("busy")]
    #[classify(transient)]
    Busy,
    #[error("no such order")]
    Missing,
    #[error(transparent)]
    Io(#[from] io::Error),
}

const RETRIES: u32 = 5;

#[source(node_retry = 3, on_item_failure = skip)]
async fn orders(#[output] out: &mut Output<String>, count: u32) -> anyhow::Result<()> {
    out.reject("?", "not an order").await?;
    for order in 0..count {
        out.send(order.to_string()).await?;
    }
    Ok(())
}

#[transform(item_retry = RETRIES, timeout = "2s", concurrency = 8, on_item_failure = dead_letter)]
async fn price(order: &str, rate: &u64, #[context] cx: &Context) -> Result<u64, PriceError> {
    match order.parse::<u64>().map_err(io::Error::other)? {
        3 if cx.attempt() < 3 => Err(PriceError::Busy),
        4 => Err(PriceError::Missing),
        order => Ok(order * rate),
    }
}

#[transform(blocking, concurrency = 2)]
fn show<T: Display>(item: T) -> String {
    item.to_string()
}

#[sink(batch = 4)]
async fn store(rows: &[String], log: &Mutex<Vec<String>>) -> eyre::Result<()> {
    log.lock().unwrap().extend_from_slice(rows);
    Ok(())
}

#[sink]
fn review(letter: DeadLetter<String>, log: Log<(String, Verdict)>) {
    log.lock().unwrap().push((letter.item, letter.verdict));
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_of_mixed_forms_accounts_for_every_item() {
    let (rows, letters) = (Log::default(), Log::default());
    let run = Pipeline::new(orders(7))
        .then(price(10).dead_letters(review(letters.clone())))
        .then(show())
        .to(store(rows.clone()))
        .run();
    let report = tokio::spawn(run).await.unwrap().unwrap();

    assert_eq!(*rows.lock().unwrap(), ["0", "10", "20", "30", "50", "60"]);
    assert_eq!(
        *letters.lock().unwrap(),
        [("4".to_owned(), Verdict::Permanent)]
    );
    let price = report.node("price").unwrap();
    assert_eq!(
        (
            price.read,
            price.delivered,
            price.retries,
            price.dead_lettered
        ),
        (7, 6, 2, 1)
    );
    assert_eq!(report.node("orders").unwrap().skipped, 1);
}

struct Total(u64);

impl Total {
    #[transform]
    async fn running(
        &mut self,
        item: u64,
    ) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        self.0 += item;
        Ok(self.0)
    }

    #[transform(item_retry = off)]
    fn plus(&self, item: &u64) -> io::Result<u64> {
        Ok(self.0 + item)
    }
}

#[tokio::test(start_paused = true)]
async fn methods_take_their_receiver_as_state() {
    let totals = Pipeline::iter(1..=3)
        .then(Total(0).running())
        .collect()
        .await;
    assert_eq!(totals.unwrap(), [1, 3, 6]);
    assert_eq!(Total(5).plus().call(1).await.unwrap(), 6);
}

#[source]
fn counted(#[output] out: &mut Output<u32>) -> io::Result<()> {
    Ok((0..100).try_for_each(|item| out.blocking_send(item))?)
}

#[tokio::test(start_paused = true)]
async fn a_plain_source_runs_on_its_own_thread() {
    let items = Pipeline::new(counted()).collect().await.unwrap();
    assert_eq!(items, (0..100).collect::<Vec<_>>());
}
