//! Work is repeated only where that is safe, and no more often than the options say.

use std::collections::HashMap;

use steadline::Verdict;

use super::{Check, History, Model, Seen, ensure};
use crate::journal::{Call, Ending, Role};

/// How far a policy may go past a configured count.
const POLICY_EXTRA: usize = 100;

impl Model<'_> {
    pub(super) fn check_repeats(&self, node: &Seen<'_>) -> Check {
        // A join calls for each partner, which `check_graph` looks at.
        let is_join = matches!(node.log.role, Role::Join(_));
        for (item, history) in node.items.iter().filter(|_| !is_join) {
            (node.check_item(history)).map_err(|broken| format!("item {item} {broken}"))?;
        }
        node.check_successes_are_in_order()?;
        node.check_keys()?;
        node.check_concurrency()?;
        node.check_openings()
    }
}

impl Seen<'_> {
    fn check_item(&self, history: &History<'_>) -> Check {
        let wilful = self.log.node().is_some_and(|it| it.is_wilful());
        for [call, next] in history.calls.array_windows() {
            ensure!(call.ended < next.began, "is in two calls at once");
            let Some(verdict) = self.verdict(call) else {
                return Err("is called again after a success".into());
            };
            let allowed = match verdict {
                _ if self.log.transform().is_none() => {
                    let splits = self
                        .log
                        .sink()
                        .and_then(|it| it.batch)
                        .is_some_and(|it| it.split);
                    splits && verdict == Verdict::Permanent && next.items.len() < call.items.len()
                }
                Verdict::Unknown | Verdict::Fatal => false,
                Verdict::Refused | Verdict::Throttled(_) => true,
                _ if !self.is_idempotent() => false,
                Verdict::Transient | Verdict::Unusable => true,
                Verdict::Exhausted if self.pauses => true,
                _ => wilful || next.life > call.life,
            };
            ensure!(allowed, "is repeated after {verdict:?}");
        }

        // A held item goes again for as long as the pause lasts.
        if let Some(transform) = self.log.transform().filter(|_| !self.pauses) {
            let limit = transform.retry.repeats as usize + 1 + usize::from(wilful) * POLICY_EXTRA;
            for calls in history.calls.chunk_by(|a, b| a.life == b.life) {
                let is_throttled = |call| matches!(self.verdict(call), Some(Verdict::Throttled(_)));
                let attempts = calls.iter().filter(|it| !is_throttled(it)).count();
                ensure!(attempts <= limit, "has {attempts} attempts");
            }
        }
        Ok(())
    }

    fn check_successes_are_in_order(&self) -> Check {
        let is_serial = self
            .log
            .transform()
            .is_some_and(|it| it.node.concurrency == 1);
        let successes = self.log.calls.iter().filter(|it| it.is_done());
        ensure!(
            !is_serial || successes.is_sorted_by_key(|it| it.index),
            "an item succeeds after a later one"
        );
        Ok(())
    }

    fn check_keys(&self) -> Check {
        let (mut keys, mut owners) = (HashMap::new(), HashMap::new());
        for call in self.log.calls.iter().filter(|call| call.key.is_some()) {
            let (key, items) = (call.key, (&call.items, call.partner));
            let (steady, unique) = (
                keys.entry(items).or_insert(key),
                owners.entry(key).or_insert(items),
            );
            ensure!(*steady == key, "the key of {items:?} changes");
            ensure!(*unique == items, "{items:?} and {unique:?} share a key");
        }
        Ok(())
    }

    fn check_concurrency(&self) -> Check {
        let limit = self.log.node().map_or(1, |it| it.concurrency);
        let mut running = Vec::new();
        for call in &self.log.calls {
            running.retain(|&ended| ended > call.began);
            running.push(call.ended);
            ensure!(running.len() <= limit, "{} calls at once", running.len());
        }
        Ok(())
    }

    /// Node retry before any input, restarts after it, and resources that are open while in use.
    fn check_openings(&self) -> Check {
        let log = self.log;
        let Some(node) = log.node().filter(|_| log.has_resources()) else {
            return Ok(());
        };
        for call in &log.calls {
            let opening = call.life.checked_sub(1).map(|life| &log.openings[life]);
            let opening = opening.filter(|it| it.is_done() && it.ended < call.began);
            let Some(opening) = opening else {
                return Err("is called before it is open".into());
            };
            let within = opening.ended..call.ended;
            let closed = log
                .closings
                .iter()
                .any(|(it, _)| within.contains(&it.began));
            ensure!(!closed, "is closed with a call unfinished");
        }
        for [opening, _] in log.openings.array_windows() {
            let last = matches!(
                opening.ending,
                Ending::Failed(Verdict::Unknown | Verdict::Fatal)
            );
            ensure!(!last, "is opened again after {:?}", opening.ending);
        }

        let setups = self.setups();
        let restarts = log.openings.len() - setups;
        let allowed = 1 + node.node_retry.repeats as usize;
        ensure!(node.is_wilful() || setups <= allowed, "has {setups} setups");
        let Some(transform) = log.transform() else {
            ensure!(restarts == 0, "is opened again after reading");
            return Ok(());
        };
        let hours = log
            .openings
            .last()
            .map_or(0, |it| it.began.time.as_secs() / 3600) as usize;
        let rounds =
            1 + hours + (transform.reset_after).map_or(0, |it| self.items.len() / it as usize);
        let allowed = rounds * transform.restart.repeats as usize;
        ensure!(
            node.is_wilful() || restarts <= allowed,
            "has {restarts} restarts"
        );
        for call in log.calls.iter().filter(|it| it.life < log.openings.len()) {
            let forbids = match self.verdict(call) {
                Some(Verdict::Unknown) => self.letters.is_none() || !self.may_reject(call),
                verdict => verdict == Some(Verdict::Fatal),
            };
            ensure!(!forbids, "restarts after {:?}", call.ending);
        }
        Ok(())
    }

    /// How many of the node's openings were not restarts.
    pub(super) fn setups(&self) -> usize {
        let openings = &self.log.openings;
        let first = if self.log.is_source() {
            self.log.calls.first().map(|call| call.life)
        } else {
            openings
                .iter()
                .position(Call::is_done)
                .map(|place| place + 1)
        };
        first.unwrap_or(openings.len())
    }
}
