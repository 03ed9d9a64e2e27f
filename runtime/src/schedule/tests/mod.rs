//! The machine alone: no runtime, no items, and a clock that only the test moves.
//!
//! A test either follows a [`script!`] step by step, or lets a whole job meet a service with
//! [`Driver::serve`]. Times are in milliseconds from the start.

/// Each line is a method of the [`Driver`], and then all that the machine does about it.
macro_rules! script {
    ($driver:expr; $($step:ident($($argument:expr),*) => $actions:expr;)+) => {{
        let driver = &mut $driver;
        $(
            driver.$step($($argument),*);
            assert_eq!(driver.actions(), $actions, "after {}", stringify!($step($($argument),*)));
        )+
    }};
}

mod batches;
mod breaker;
mod concurrency;
mod control;
mod driver;
mod ending;
mod evidence;
mod looks;
mod outage;
mod retry;
mod starting;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use driver::Driver;

use super::Supply;
use crate::failure::Failure;
use crate::failure::Verdict::{self, *};
use crate::options::{ItemRetry, NodeRestart, OnItemFailure, Options, Role, Settings};
use crate::resilience::{
    Backoff, Breaker, CircuitBreaker, ItemDecision, Jitter, Outcome, Permit, Policy, Rate, WhenOpen,
};
use crate::run::RunErrorKind;

/// Opens at the first failure, for a second, and waits for ten.
const PAUSING: CircuitBreaker = CircuitBreaker::DEFAULT
    .when_open(WhenOpen::Pause)
    .failures(1)
    .open_for(ms(1_000))
    .max_pause(ms(10_000));

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn failure(verdict: Verdict) -> Failure {
    Failure::with(io::Error::other("failed"), verdict)
}

fn per_item(verdicts: &[Option<Verdict>]) -> Failure {
    let outcome = |it: &Option<_>| it.map(failure).map_or(Ok(()), Err);
    Failure::per_item(verdicts.iter().map(outcome)).unwrap_err()
}

fn wait_for(millis: u64) -> Verdict {
    Throttled(Some(ms(millis)))
}

/// A transform with one retry after exactly 100 ms, which fails when an item does.
fn strict(concurrency: usize) -> Settings {
    let node = Settings::new("node", Role::Transform, Options::DEFAULT);
    node.retries(1).with(|it| it.concurrency = concurrency)
}

fn skipping(concurrency: usize) -> Settings {
    strict(concurrency).with(|it| it.on_item_failure = OnItemFailure::Skip)
}

fn with_letters(concurrency: usize) -> Settings {
    let mut node = strict(concurrency);
    node.dead_letters = true;
    node
}

/// It has dead letters.
fn sink(concurrency: usize) -> Settings {
    let mut node = with_letters(concurrency).retries(0);
    node.role = Role::Sink;
    node
}

fn limited(node: Settings, rate: Rate) -> Settings {
    node.with(|it| it.rate_limit = Some(rate))
}

fn sharing(mut node: Settings, breaker: &Breaker) -> Settings {
    node.breaker = Some(breaker.clone());
    node
}

fn fail_elsewhere(breaker: &Breaker, driver: &Driver) {
    let permit = Permit::from(breaker.status());
    breaker.record(permit, Outcome::Failure, &mut driver.clock());
}

impl Settings {
    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn retries(self, count: u32) -> Self {
        self.backing_off(count, Backoff::constant(ms(100)))
    }

    fn backing_off(self, retries: u32, backoff: Backoff) -> Self {
        let retry = ItemRetry::new(retries).backoff(backoff);
        self.with(|it| it.item_retry = Some(retry.jitter(Jitter::None)))
    }

    /// Each comes after exactly 500 ms.
    fn restarts(self, count: u32) -> Self {
        let restart = NodeRestart::new(count).backoff(Backoff::constant(ms(500)));
        self.with(|it| it.node_restart = Some(restart.jitter(Jitter::None)))
    }

    fn breaker(self, breaker: impl Into<Option<CircuitBreaker>>) -> Self {
        self.with(|it| it.circuit_breaker = Some(breaker.into()))
    }

    fn batch(mut self, items: usize) -> Self {
        self.takes_batches = true;
        self.with(|it| it.batch = items)
    }

    fn auto(self) -> Self {
        self.with(|it| it.auto_concurrency = true)
    }

    fn blocking(self) -> Self {
        self.with(|it| (it.blocking, it.plain) = (true, true))
    }

    /// The test gives its answers.
    fn policy(mut self) -> Self {
        struct Unused;
        impl Policy for Unused {}
        self.policy = Some(Arc::new(Unused));
        self
    }

    fn given(self, items: u64) -> Driver {
        Driver::new(&self, items)
    }
}
