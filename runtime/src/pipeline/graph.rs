//! Pipelines that split and meet.

use std::{fmt, mem};

use super::{Job, Pipeline, add_step};
use crate::flow::{Inlet, Sender, link};
use crate::options::{Options, Role, Settings};
use crate::run::{BranchDone, Fork, NodePlan};
use crate::steps::{FanOut, FanOutMode, Merge, Predicate, Take};
use crate::sync::{Arc, Mutex, lock};

impl<T: Send + 'static> Pipeline<T> {
    /// Yields the items of both pipelines as they come. Each side keeps its own order.
    pub fn merge(self, other: Self) -> Self {
        add_step(
            self.plan.and(other.plan),
            Settings::step("merge").renaming_items(),
            |env| Merge([self.tail, other.tail].map(|it| Inlet::new(it, env))),
        )
    }

    /// Gives a clone of every item to each of `N` branches: `let [a, b] = orders.broadcast();`.
    ///
    /// The slowest branch sets the burst, and an item is settled once it is in all of them. Every
    /// branch must be part of the job that is run; see [`Job::and`].
    pub fn broadcast<const N: usize>(self) -> [Self; N]
    where
        T: Clone,
    {
        const { assert!(N > 0, "a broadcast needs at least one branch") };
        let fan = self.fan("broadcast", |_| FanOutMode::Broadcast(T::clone));
        std::array::from_fn(|_| fan.branch())
    }

    /// Sends each item down the first branch whose predicate holds.
    ///
    /// ```
    /// # use steadline::{Pipeline, sink};
    /// # #[sink] fn audit(amount: u32) { println!("{amount}") }
    /// # #[sink] fn pay(amount: u32) { println!("{amount}") }
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), steadline::RunError> {
    /// let mut payments = Pipeline::iter([5, 5000, 50]).route();
    /// let large = payments.when(|amount| *amount > 1000);
    /// let rest = payments.otherwise();
    /// large.to(audit()).and(rest.to(pay())).run().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn route(self) -> Routes<T> {
        Routes(self.fan("route", FanOutMode::Route))
    }

    /// Yields the first `count` items, and then stops what is upstream.
    ///
    /// Items that were read ahead are reported as unsettled, and their tokens come back abandoned.
    pub fn take(self, count: u64) -> Self {
        let branches = self.plan.branches.clone();
        let settings = Settings::new("take", Role::Stateful, Options::DEFAULT);
        self.step(settings, move |inlet| Take {
            inlet,
            left: count,
            branches,
        })
    }

    fn fan(mut self, name: &'static str, mode: fn(Vec<Predicate<T>>) -> FanOutMode<T>) -> Fan<T> {
        let table = Arc::new(Mutex::new(Table::default()));
        let (filled, upstream) = (table.clone(), mem::take(&mut self.plan.branches));
        let fan_out = NodePlan::task(Settings::step(name), move |env| {
            let (table, inlet) = (mem::take(&mut *lock(&filled)), Inlet::new(self.tail, env));
            FanOut::new(mode(table.predicates), inlet, table.branches, upstream)
        });
        self.plan.add(fan_out, Vec::new());
        let fork = Fork::new(self.plan, name);
        Fan { fork, table }
    }
}

/// A fan-out that can still be given branches.
struct Fan<T> {
    fork: Fork,
    table: Arc<Mutex<Table<T>>>,
}

struct Table<T> {
    branches: Vec<(Sender<T>, BranchDone)>,
    predicates: Vec<Predicate<T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            branches: Vec::new(),
            predicates: Vec::new(),
        }
    }
}

impl<T: Send + 'static> Fan<T> {
    fn branch(&self) -> Pipeline<T> {
        let ((sender, tail), done) = (link(), BranchDone::default());
        lock(&self.table).branches.push((sender, done.clone()));
        let mut plan = self.fork.branch();
        plan.branches.push(done);
        let tail = tail.into();
        Pipeline { plan, tail }
    }
}

/// The branches of [`Pipeline::route`]. An item that matches none of them fails the run.
#[must_use = "add branches with `.when(..)`"]
pub struct Routes<T>(Fan<T>);

impl<T: Send + 'static> Routes<T> {
    /// A branch for the items that pass `predicate` and no earlier one.
    pub fn when(&mut self, predicate: impl FnMut(&T) -> bool + Send + 'static) -> Pipeline<T> {
        lock(&self.0.table).predicates.push(Box::new(predicate));
        self.0.branch()
    }

    /// A branch for all the rest.
    pub fn otherwise(mut self) -> Pipeline<T> {
        self.when(|_| true)
    }
}

impl<T> fmt::Debug for Routes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}

impl Job {
    /// Both jobs as one run, with one report. If either fails, both stop.
    pub fn and(self, other: Self) -> Self {
        let plan = self.plan.and(other.plan);
        Self { plan }
    }
}
