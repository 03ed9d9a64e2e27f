//! The ways in which a program hands what it has to a node.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Context;
use steadline::{Output, Pipeline, edge, sink, source, transform};
use tokio::sync::mpsc;

#[derive(Default)]
struct Till {
    total: AtomicU32,
}

impl Till {
    #[transform]
    async fn price(self: &Arc<Self>, count: &u32) -> anyhow::Result<u32> {
        Ok(count * self.clone().unit_price().await?)
    }

    #[edge(idempotent = true)]
    async fn unit_price(self: Arc<Self>) -> io::Result<u32> {
        Ok(3)
    }

    #[sink]
    fn ring(self: Arc<Self>, amount: &u32) {
        self.total.fetch_add(*amount, Ordering::Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn one_service_in_an_arc_may_have_several_nodes() {
    let till = Arc::new(Till::default());
    let prices = Pipeline::iter([1, 2]).then(till.price());
    prices.to(till.clone().ring()).run().await.unwrap();
    assert_eq!(till.total.load(Ordering::Relaxed), 9);
}

trait Rate: Send + Sync {
    fn get(&self) -> u32;
}

impl Rate for u32 {
    fn get(&self) -> u32 {
        *self
    }
}

#[transform]
fn convert(amount: &u32, from: &dyn Rate, to: &dyn Rate) -> u32 {
    amount * to.get() / from.get()
}

#[tokio::test(start_paused = true)]
async fn an_arc_of_any_type_with_the_trait_serves_for_a_trait_object() {
    let boxed: Box<dyn Rate> = Box::new(6_u32);
    assert_eq!(convert(Arc::new(2_u32), boxed).call(5).await.unwrap(), 15);
    let node = convert(Arc::new(1_u32), Arc::new(2_u32));
    assert_eq!(node.call(5).await.unwrap(), 10);
}

#[source]
async fn inbox(#[output] out: &mut Output<u32>, mut mail: mpsc::Receiver<u32>) -> io::Result<()> {
    while let Some(letter) = mail.recv().await {
        if letter == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        out.send(letter).await?;
    }
    Ok(())
}

fn mail(letter: u32) -> mpsc::Receiver<u32> {
    let (sender, mail) = mpsc::channel(1);
    sender.try_send(letter).unwrap();
    mail
}

#[tokio::test(start_paused = true)]
async fn a_source_may_own_what_cannot_be_cloned() {
    assert_eq!(Pipeline::new(inbox(mail(7))).collect().await.unwrap(), [7]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_consumed_its_argument_says_why_it_is_not_retried() {
    let retried = Pipeline::new(inbox(mail(0)).node_retry(3));
    let error = retried.collect().await.unwrap_err().to_string();
    assert!(error.contains("take it by `&mut`"), "{error}");
}

#[transform]
fn numbered(text: &str, #[context] cx: &Context) -> anyhow::Result<u64> {
    Ok(text.parse::<u64>().context("not a number")? + cx.index())
}

#[tokio::test(start_paused = true)]
async fn the_context_is_ours_where_anyhow_has_taken_its_name() {
    let numbers = Pipeline::iter(["5", "5"]).then(numbered());
    assert_eq!(numbers.collect().await.unwrap(), [5, 6]);
}

fn page_size() -> usize {
    "2".parse().unwrap()
}

#[sink(batch = page_size())]
fn count_pages(_: &[u32], pages: &AtomicU32) {
    pages.fetch_add(1, Ordering::Relaxed);
}

#[transform(concurrency = page_size() - 2)]
async fn stalled(number: u32) -> u32 {
    number
}

#[tokio::test(start_paused = true)]
async fn an_option_may_call_a_function_and_is_checked_before_the_run() {
    let pages = Arc::new(AtomicU32::new(0));
    let job = Pipeline::iter(0..5).to(count_pages(pages.clone()));
    job.run().await.unwrap();
    assert_eq!(pages.load(Ordering::Relaxed), 3);

    let error = stalled().call(1).await.unwrap_err().to_string();
    assert!(
        error.contains("`concurrency` must be at least 1"),
        "{error}"
    );
}

#[steadline::aggregate]
fn tally(_sale: &(&'static str, u32), count: &mut u32) {
    *count += 1;
}

#[tokio::test(start_paused = true)]
async fn a_key_may_be_text_that_the_program_owns() {
    let counts = Pipeline::iter([("a", 1), ("a", 2)]).aggregate(|sale| sale.0, tally());
    assert_eq!(counts.collect().await.unwrap(), [("a", 2)]);
}
