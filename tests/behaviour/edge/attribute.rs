//! `#[edge]` on each form of function, with each option.

#![deny(clippy::pedantic)]

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use steadline::{
    Classify, EdgeError, Pipeline, Rate, ReadPolicy, RetryBudget, Verdict, WritePolicy, edge, sink,
};

use super::Reply::{Fine, Hangs};
use super::{INVALID, READS, REFUSED, RESET, Service, WRITES, secs};

#[edge(idempotent = true)]
async fn read(read: &Service) -> io::Result<usize> {
    read.ask().await
}

#[edge(idempotent = false)]
async fn write(service: &Service) -> anyhow::Result<usize> {
    Ok(service.ask().await?)
}

fn outcome<T, E>(result: Result<T, EdgeError<E>>) -> Option<(Verdict, u32)> {
    result
        .err()
        .map(|error| (error.verdict(), error.attempts()))
}

#[tokio::test(start_paused = true)]
async fn idempotent_decides_what_is_repeated() {
    let service = || Service::new(&[REFUSED, Hangs, RESET]);
    assert_eq!(
        outcome(write(&service()).await),
        Some((Verdict::Unknown, 2))
    );
    let spawned = tokio::spawn(async move { read(&service()).await });
    let error = spawned.await.unwrap().unwrap_err();
    assert_eq!(
        error.to_string(),
        "`read` failed after 4 attempts (connection reset)"
    );
}

const RETRIES: usize = 2;
const SECOND: Duration = secs(1);

#[edge(idempotent = true, retries = RETRIES, backoff = linear("1s"), jitter = none, timeout = SECOND, name = "rates")]
async fn tuned(service: &Service) -> io::Result<impl std::fmt::Debug> {
    service.ask().await
}

#[edge(idempotent = true, retries = forever, deadline = "10m", timeout = off, backoff = constant("1m"), jitter = none)]
async fn patient(service: &Service) -> io::Result<usize> {
    service.ask().await
}

#[tokio::test(start_paused = true)]
async fn options_take_literals_and_constants() {
    let service = Service::new(&[Hangs]);
    assert!(
        tuned(&service)
            .await
            .unwrap_err()
            .to_string()
            .starts_with("`rates`")
    );
    assert_eq!(service.times(), [0, 2_000, 5_000]);

    let (down, silent) = (Service::new(&[RESET]), Service::new(&[Hangs]));
    assert_eq!(
        outcome(patient(&down).await),
        Some((Verdict::Exhausted, 10))
    );
    assert_eq!(
        outcome(patient(&silent).await),
        Some((Verdict::Exhausted, 1))
    );
}

#[edge(idempotent = true)]
async fn arguments<'a, T: Display + Clone, const N: usize>(
    mut owned: Vec<T>,
    (left, right): (u8, u8),
    r#type: &'a str,
    label: impl Display + Clone,
    attempts: &mut u32,
    #[cfg(any())] absent: Missing,
    _: [u8; N],
    service: &Service,
) -> io::Result<(String, &'a str)> {
    *attempts += 1;
    let last = owned.pop().ok_or(ErrorKind::NotFound)?;
    service.ask().await?;
    Ok((format!("{label}{last}{left}{right}{N}"), r#type))
}

#[tokio::test(start_paused = true)]
async fn values_are_cloned_for_each_attempt_and_a_mutable_borrow_is_not() {
    let (service, mut attempts) = (Service::new(&[RESET, RESET, Fine]), 0);
    let not_send = Rc::new('x');
    let call = arguments(
        vec![7],
        (1, 2),
        "kind",
        not_send,
        &mut attempts,
        [0; 3],
        &service,
    );
    let shown = call.await.map(|(text, kind)| format!("{text} {kind}"));
    assert_eq!((&*shown.unwrap(), attempts), ("x7123 kind", 3));
}

struct Store<T> {
    service: Service,
    reads: Arc<ReadPolicy>,
    writes: WritePolicy,
    rows: Vec<T>,
}

static LIMITED: LazyLock<ReadPolicy> = LazyLock::new(|| READS.rate_limit(Rate::per_second(1)));

impl<T: Clone> Store<T> {
    const RETRIES: u32 = 1;

    #[edge(idempotent = true, using = LIMITED)]
    async fn open(service: Service) -> io::Result<Self> {
        service.ask().await?;
        Ok(Self {
            service,
            reads: Arc::new(READS.retries(9).budget(RetryBudget::new(3, 0.1))),
            writes: WRITES.retries(5),
            rows: Vec::new(),
        })
    }

    #[edge(idempotent = true, using = self.reads, retries = Self::RETRIES)]
    #[tracing::instrument(skip_all)]
    async fn rows(&self) -> io::Result<&[T]> {
        self.service.ask().await?;
        Ok(&self.rows)
    }

    #[tracing::instrument(skip_all)]
    #[edge(idempotent = false, using = self.writes)]
    async fn append(&mut self, row: T) -> io::Result<()> {
        self.service.ask().await?;
        self.rows.push(row);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn methods_share_a_policy_and_override_its_settings() {
    let service = Service::new(&[RESET, Fine, REFUSED, Fine, Fine, REFUSED]);
    let mut store = Store::open(service.clone()).await.unwrap();
    assert_eq!(service.times(), [0, 1_000]);
    store.append("row").await.unwrap();
    assert_eq!(store.rows().await.unwrap(), ["row"]);

    assert_eq!(
        outcome(store.append("row").await),
        Some((Verdict::Exhausted, 6))
    );
    for attempts in [2, 2, 2, 1] {
        assert_eq!(
            outcome(store.rows().await),
            Some((Verdict::Exhausted, attempts))
        );
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the service failed")]
struct ByHand(ErrorKind);

impl Classify for ByHand {
    fn classify(&self) -> Option<Verdict> {
        Some(Verdict::Transient)
    }
}

fn invalid_is_fatal(error: &ByHand) -> Option<Verdict> {
    (error.0 == ErrorKind::InvalidData).then_some(Verdict::Fatal)
}

#[edge(idempotent = true, classifier = invalid_is_fatal)]
async fn classified(service: &Service) -> Result<usize, ByHand> {
    service.ask().await.map_err(|error| ByHand(error.kind()))
}

#[tokio::test(start_paused = true)]
async fn the_classifier_comes_before_the_errors_own_verdict() {
    let service = Service::new(&[RESET, INVALID]);
    assert_eq!(
        outcome(classified(&service).await),
        Some((Verdict::Fatal, 2))
    );
}

#[edge(idempotent = false)]
async fn insert(mut rows: Vec<u32>, service: &Service) -> io::Result<usize> {
    let written = rows.drain(..).count();
    service.ask().await?;
    Ok(written)
}

#[sink(batch = 3)]
async fn store(rows: Vec<u32>, service: &Service) -> io::Result<()> {
    assert_eq!(insert(rows, service).await?, 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_sink_recovers_through_its_edge_with_the_whole_batch() {
    let service = Service::new(&[Fine, REFUSED, Fine]);
    Pipeline::iter(0..6)
        .to(store(service.clone()))
        .run()
        .await
        .unwrap();
    assert_eq!(service.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn using_may_make_its_policy_and_hold_it_in_an_arc() {
    #[edge(idempotent = true, using = Arc::new(ReadPolicy::new().retries(1)))]
    async fn fetch(calls: &mut u32) -> io::Result<()> {
        *calls += 1;
        std::future::ready(Err(ErrorKind::TimedOut.into())).await
    }

    let mut calls = 0;
    fetch(&mut calls).await.unwrap_err();
    assert_eq!(calls, 2);
}
