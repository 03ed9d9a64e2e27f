//! Nothing happens sooner than it may or later than it must. Only the paused clock can show this.

use std::time::Duration;

use steadline::Verdict;

use super::{Check, History, Model, Seen, ensure};
use crate::case::{BACKOFF_GROWTH, Layer, Step, Stop};
use crate::journal::{Call, Ending, Role};

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Tokio's timers round up to this.
const TICK: Duration = millis(1);

/// What a run gives its nodes to account for their items when the grace is shorter.
const LAST_WORD: Duration = millis(50);

/// The longest turn of a learned pace, and how long a first letter waits for a success.
const LONGEST_TURN: Duration = millis(10_000);
const HELD_LETTER: Duration = millis(3_000);

impl Model<'_> {
    pub(super) fn check_timing(&self, node: &Seen<'_>) -> Check {
        node.check_window()?;
        if !self.is_in_step(node) {
            return Ok(());
        }
        let calls = &node.log.calls;
        for call in calls {
            let limit = call.planned.min(node.timeout.unwrap_or(Duration::MAX));
            ensure!(
                call.took() <= limit + TICK,
                "the call for {:?} is neglected",
                call.items
            );
            let excused = || {
                node.timed_out(call) || self.feeds_a_take(node) || self.has_cause_to_cancel(call)
            };
            ensure!(
                call.ending != Ending::Cut || excused(),
                "{:?} is cut off for nothing",
                call.items
            );

            if let Some(Verdict::Throttled(Some(wait))) = node.verdict(call) {
                let next = calls.get(calls.partition_point(|it| it.began < call.ended));
                let early = next.is_some_and(|it| it.began.time < call.ended.time + wait);
                ensure!(!early, "does not wait after {:?} is throttled", call.items);
            }
        }
        if let Some(spacing) = node
            .log
            .node()
            .and_then(|it| it.spacing)
            .filter(|_| !node.log.is_source() && !node.log.is_stateful())
        {
            for [call, next] in calls.array_windows() {
                let apart = next.began.time - call.began.time;
                ensure!(
                    apart + 2 * TICK >= millis(spacing),
                    "has calls {apart:?} apart"
                );
            }
        }
        if let Some(signal) = self.journal.signalled.filter(|_| node.log.is_source()) {
            let late = calls[..node.log.accepted]
                .iter()
                .any(|it| it.began > signal);
            ensure!(!late, "is read after the signal");
        }
        Ok(())
    }

    fn has_cause_to_cancel(&self, call: &Call) -> bool {
        let went_wrong = |node: &Seen<'_>| {
            let mut earlier = node.log.everything().filter(|it| it.ended < call.ended);
            self.is_overwhelmed(node)
                || earlier.any(|it| matches!(it.ending, Ending::Failed(_)) || node.timed_out(it))
        };
        self.journal.signalled.is_some_and(|at| at < call.ended)
            || self.nodes.iter().any(went_wrong)
    }

    /// Whether the run lasted into the end of its grace, at which work is cut off.
    pub(super) fn grace_ran_out(&self) -> bool {
        let (Stop::Signal { grace, .. }, Some(signal)) = (self.case.stop, self.journal.signalled)
        else {
            return false;
        };
        self.run.ended >= signal.time + self.run.clock.span(grace) * 9 / 10
    }

    /// The run returns within its grace, and never sits idle for longer than an option explains.
    pub(super) fn check_promptness(&self) -> Check {
        if !self.is_paused() {
            return Ok(());
        }
        if let (Stop::Signal { grace, .. }, Some(signal)) = (self.case.stop, self.journal.signalled)
        {
            let took = self.run.ended - signal.time;
            ensure!(
                took <= millis(grace).max(LAST_WORD),
                "the run returns {took:?} after its signal"
            );
        }

        let calls = self.nodes.iter().flat_map(|node| node.log.everything());
        let mut busy: Vec<_> = calls.map(|it| (it.began.time, it.ended.time)).collect();
        busy.push((self.run.ended, self.run.ended));
        busy.sort_unstable();
        let limit: Duration = self.nodes.iter().map(|it| self.longest_wait(it)).sum();
        let mut since = Duration::ZERO;
        for (began, ended) in busy {
            ensure!(
                began <= since + limit,
                "nothing happens from {since:?} to {began:?}"
            );
            since = since.max(ended);
        }
        Ok(())
    }

    fn longest_wait(&self, node: &Seen<'_>) -> Duration {
        let linger = match &node.log.role {
            Role::Step(Step::Batch { linger, .. }) => *linger,
            Role::Aggregate(aggregate) => aggregate.period.unwrap_or(0),
            _ => node
                .log
                .sink()
                .and_then(|it| it.batch)
                .map_or(0, |it| it.linger),
        };
        let Some(spec) = node.log.node() else {
            return millis(linger);
        };
        let steady = millis(linger + spec.spacing.unwrap_or(0));
        if !self.could_fail(node) {
            return steady;
        }
        let backoff = |layer: Layer| layer.backoff * BACKOFF_GROWTH;
        let layers = node.log.transform().map_or(0, |it| {
            let open_for = it.breaker(self.case).map_or(0, |it| it.open_for);
            backoff(it.retry) + backoff(it.restart) + open_for
        });
        // The policy may be asked at each layer, and may name a delay of its own.
        let policy = spec.policy.map_or(0, |it| 3 * it.thinks_for + 50);
        let turns = node.most_throttles_among_successes().max(1);
        let asked = node.log.everything().filter_map(|call| match call.ending {
            Ending::Failed(Verdict::Throttled(wait)) => {
                Some(wait.unwrap_or_default() + LONGEST_TURN * turns)
            }
            _ => None,
        });
        // Each letter that waits in vain doubles the wait of the next.
        let failed = node.log.calls.iter().filter(|it| !it.is_done());
        steady
            + millis(layers + backoff(spec.node_retry) + policy)
            + asked.max().unwrap_or_default()
            + HELD_LETTER * 2_u32.pow(failed.skip(1).take(7).count() as u32)
            + TICK
    }
}

impl Seen<'_> {
    /// A node lets a turn pass for each time that one item is throttled while others succeed.
    fn most_throttles_among_successes(&self) -> u32 {
        let successes = Vec::from_iter(self.log.calls.iter().filter(|it| it.is_done()));
        let counts = |[before, call]: &&[&Call; 2]| {
            let is_between = |it: &&Call| (before.ended..call.began).contains(&it.ended);
            matches!(call.ending, Ending::Failed(Verdict::Throttled(_)))
                && successes.iter().any(is_between)
        };
        let of = |item: &History<'_>| item.calls.array_windows().filter(counts).count();
        self.items.values().map(of).max().unwrap_or(0) as u32
    }

    /// An item holds its place in the window at least until its last call has ended.
    fn check_window(&self) -> Check {
        let Some(transform) = self.log.transform() else {
            return Ok(());
        };
        let mut histories: Vec<_> = self.items.values().collect();
        histories.sort_by_key(|history| history.index);
        let mut open = Vec::new();
        for history in histories {
            open.retain(|&(_, ended)| ended > history.calls[0].began);
            open.push((history.index, history.last().ended));
            let held = if transform.ordered {
                (history.index - open[0].0) as usize + 1
            } else {
                open.len()
            };
            ensure!(held <= transform.window(), "holds {held} items");
        }
        Ok(())
    }
}
