//! A service that takes no key, and the record of all that a case's runs have done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, future, io};

use steadline::{DeadLetter, Marked, Report, RunError, Verdict};
use tokio::time::{Duration, Instant, sleep};

use super::case::{Case, LATENCY, Write};

#[derive(Default)]
pub(super) struct History {
    pub(super) calls: Vec<Call>,
    /// The parts, in the order in which they took effect.
    pub(super) applied: Vec<u64>,
    pub(super) outputs: Vec<(u64, Vec<u64>)>,
    pub(super) letters: Vec<DeadLetter<u64>>,
    pub(super) acknowledged: BTreeSet<u64>,
    /// That of each run of each copy, unless it lost power or hung.
    pub(super) results: Vec<Option<Result<Report, RunError>>>,
    /// The tasks that outlived the runs, and the entries that outlived the job.
    pub(super) tasks_left: usize,
    pub(super) entries_left: usize,
    /// How many faults each part has met.
    pub(super) faults: BTreeMap<u64, u32>,
}

#[derive(Debug)]
pub(super) struct Call {
    /// Its run's place in the results.
    pub(super) run: usize,
    pub(super) parts: Vec<u64>,
    pub(super) began: u64,
    /// The parts of the run's other calls that were in flight then.
    pub(super) beside: Vec<u64>,
    is_open: bool,
    pub(super) has_landed: bool,
    /// The caller has heard what became of it.
    pub(super) is_answered: bool,
}

#[derive(Clone)]
pub(super) struct Service {
    pub(super) case: Arc<Case>,
    pub(super) run: usize,
    history: Arc<Mutex<History>>,
    started: Instant,
}

#[derive(Clone, Copy)]
enum Fault {
    Throttle,
    Refusal,
    LostReply,
    Hang,
}

/// Ends a call, also one that is dropped.
struct Open<'a>(&'a Service, usize);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.history().calls[self.1].is_open = false;
    }
}

pub(super) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn error(verdict: Verdict) -> Marked {
    Marked::new(io::Error::other("the service says no"), verdict)
}

impl Service {
    pub(super) fn new(case: &Case) -> Self {
        Self {
            case: Arc::new(case.clone()),
            run: 0,
            history: Arc::default(),
            started: Instant::now(),
        }
    }

    pub(super) fn for_run(&self, run: usize) -> Self {
        Self {
            run,
            ..self.clone()
        }
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    /// The parts take effect halfway through the call.
    pub(super) async fn call(&self, parts: &[u64]) -> Result<Vec<Result<u64, Marked>>, Marked> {
        let (open, fault, half) = self.begin(parts);
        let answer = |is_answered| self.history().calls[open.1].is_answered = is_answered;
        sleep(half).await;
        if let Some(fault @ (Fault::Throttle | Fault::Refusal)) = fault {
            answer(true);
            return Err(error(match fault {
                Fault::Throttle => Verdict::Throttled(Some(ms(40))),
                _ => Verdict::Refused,
            }));
        }
        let outcomes = Vec::from_iter(parts.iter().map(|&part| match self.case.is_poison(part) {
            true => Err(error(Verdict::Permanent)),
            false => Ok(part),
        }));
        self.history().applied.extend(outcomes.iter().flatten());
        self.history().calls[open.1].has_landed = true;
        sleep(half).await;
        answer(fault.is_none());
        match fault {
            None => Ok(outcomes),
            Some(Fault::Hang) if self.case.timeout.or(self.case.deadline).is_some() => {
                future::pending().await
            }
            Some(_) => Err(error(Verdict::Transient)),
        }
    }

    fn begin(&self, parts: &[u64]) -> (Open<'_>, Option<Fault>, Duration) {
        let (case, history) = (&self.case, &mut *self.history());
        let (number, began) = (
            history.calls.len(),
            self.started.elapsed().as_millis() as u64,
        );
        let mut random = fastrand::Rng::with_seed(case.seed ^ (number as u64 + 1) << 20);
        let is_open = |it: &&Call| it.is_open && it.run == self.run;
        let beside = history.calls.iter().filter(is_open);
        history.calls.push(Call {
            run: self.run,
            parts: parts.to_vec(),
            began,
            beside: beside.flat_map(|it| it.parts.clone()).collect(),
            is_open: true,
            has_landed: false,
            is_answered: false,
        });

        // No part meets so many faults that it could be blamed for them.
        // An edge's failure stands for all of its retries.
        let most = if case.write == Some(Write::Edge) {
            1
        } else {
            2
        };
        let may_fail = parts.iter().all(|it| history.faults.get(it) < Some(&most));
        let mut fault = None;
        if case.outage.as_ref().is_some_and(|it| it.contains(&began)) {
            fault = Some(Fault::Refusal);
        } else if may_fail && case.faults.is_some_and(|it| random.u64(..it) == 0) {
            fault = random.choice([
                Fault::Throttle,
                Fault::Refusal,
                Fault::LostReply,
                Fault::Hang,
            ]);
            for &part in parts {
                *history.faults.entry(part).or_default() += 1;
            }
        }
        (Open(self, number), fault, ms(random.u64(..=LATENCY / 2)))
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for call in &self.calls {
            writeln!(f, "{call:?}")?;
        }
        for letter in &self.letters {
            writeln!(f, "letter {}: {:#}", letter.item, letter.error)?;
        }
        for result in &self.results {
            let result = result.as_ref().map(|it| it.as_ref().map(drop));
            writeln!(f, "{:?}", result.map(|it| it.map_err(|it| it.to_string())))?;
        }
        writeln!(f, "applied: {:?}", self.applied)
    }
}
