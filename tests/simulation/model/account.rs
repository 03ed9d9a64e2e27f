//! Every item has one outcome, in order, and the report and the error tell the truth about it.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use steadline::{NodeReport, RunErrorKind, Verdict};

use super::{Check, Model, Seen, ensure};
use crate::case::Guard;
use crate::journal::{Call, Ending, ItemId, Role};

impl Model<'_> {
    pub(super) fn check_account(&self, node: &Seen<'_>) -> Check {
        self.check_order(node)?;
        self.check_letters(node)?;
        match self.row(node) {
            Some(row) => (self.check_row(node, row)).map_err(|broken| format!("{broken}: {row:?}")),
            None => Ok(()),
        }
    }

    fn row(&self, node: &Seen<'_>) -> Option<&NodeReport> {
        self.report()?.node(&node.log.name)
    }

    /// A node is given a prefix of what each ordered node before it made, with no gap.
    fn check_order(&self, node: &Seen<'_>) -> Check {
        let mut input = BTreeMap::new();
        for call in &node.log.calls {
            for (index, &item) in (call.index..).zip(&call.items) {
                let steady = *input.entry(index).or_insert(item) == item;
                ensure!(steady, "two items have index {index}");
            }
        }
        ensure!(input.len() == node.items.len(), "is given an item twice");
        if let Role::Join(_) = node.log.role {
            return self.check_sides(node);
        }
        ensure!(
            input.keys().copied().eq(0..input.len() as u64),
            "passes over an index"
        );

        for &maker in &node.log.after {
            let is_from_maker = |item: &ItemId| self.journal.makers[*item] == Some(maker);
            let given = input.values().copied().filter(is_from_maker).collect();
            self.check_prefix(&self.nodes[maker], node, given)?;
        }
        Ok(())
    }

    pub(super) fn check_prefix(
        &self,
        maker: &Seen<'_>,
        node: &Seen<'_>,
        given: Vec<ItemId>,
    ) -> Check {
        let unordered = maker.log.transform().is_some_and(|it| !it.ordered)
            || matches!(maker.log.role, Role::Aggregate(_));
        let in_order = unordered || self.made_for(maker, node).starts_with(&given);
        ensure!(in_order, "is given {given:?} by {}", maker.log.name);
        Ok(())
    }

    fn check_letters(&self, sink: &Seen<'_>) -> Check {
        let Role::Letters(_, owner) = sink.log.role else {
            return Ok(());
        };
        let owner = &self.nodes[owner];
        for call in &sink.log.calls {
            for (item, letter) in call.items.iter().zip(&call.letters) {
                let Some(history) = owner.items.get(item) else {
                    return Err(format!("item {item} was never tried"));
                };
                let last = history.last();
                let due = last.ended < call.began && owner.may_reject(last);
                ensure!(due, "item {item} is a dead letter after {:?}", last.ending);
                let true_to_life = letter.node == owner.log.name
                    && letter.index == history.index
                    && letter.attempts as usize
                        == owner
                            .log
                            .transform()
                            .map_or(letter.attempts as usize, |_| history.calls.len())
                    && Some(letter.verdict) == owner.verdict(last);
                ensure!(true_to_life, "item {item} has {letter:?}");
            }
        }
        Ok(())
    }

    fn check_row(&self, node: &Seen<'_>, row: &NodeReport) -> Check {
        let count = |counts: &dyn Fn(ItemId, &Call) -> bool| {
            let items = node.items.iter();
            items
                .filter(|(item, history)| counts(**item, history.last()))
                .count() as u64
        };
        let done = count(&|_, last| last.is_done());
        let lettered = count(&|item, _| self.letter(node, item).is_some());
        let skippable =
            count(&|item, last| node.may_skip(last) && self.letter(node, item).is_none());
        let unknown = count(&|_, last| node.verdict(last) == Some(Verdict::Unknown));

        let outcomes = row.delivered + row.skipped + row.dead_lettered;
        ensure!(
            row.read == outcomes + row.unsettled,
            "the counts do not add up"
        );
        if let Role::Join(_) = node.log.role {
            // Its counts take in both sides, and the items that have no partner.
            ensure!(
                self.was_cut_short() || row.dead_lettered == lettered,
                "{lettered} letters were written"
            );
            ensure!(
                !self.succeeded() || row.unsettled == 0 || self.may_leave(node),
                "a run succeeds with items unsettled"
            );
            return Ok(());
        }
        ensure!(row.delivered <= done, "only {done} were done");
        ensure!(
            row.skipped <= skippable,
            "only {skippable} could be skipped"
        );
        ensure!(
            row.dead_lettered <= lettered,
            "only {lettered} letters were written"
        );
        // On real threads, a node may be too slow to have its last word within the grace.
        if !self.is_in_step(node) && self.was_cut_short() {
            return Ok(());
        }
        ensure!(
            row.dead_lettered == lettered,
            "{lettered} letters were written"
        );
        ensure!(row.unknown == unknown, "{unknown} writes are in doubt");
        let limit = node.log.node().and_then(|it| it.max_failures);
        let rejected = row.skipped + row.dead_lettered;
        ensure!(
            limit.is_none_or(|limit| rejected <= limit),
            "`max_failures` is passed"
        );
        ensure!(
            !self.succeeded() || row.unsettled == 0 || self.may_leave(node),
            "a run succeeds with items unsettled"
        );

        let seen = node.items.len() as u64;
        if node.log.is_source() {
            let taken = node.log.accepted as u64..=seen;
            ensure!(taken.contains(&row.read), "{taken:?} records were taken");
            return Ok(());
        }
        ensure!(row.read >= seen, "{seen} items were seen");
        let all_out = node.log.sink().is_some() || row.unsettled == 0;
        ensure!(!all_out || row.delivered == done, "{done} were done");
        let restarts = (node.log.openings.len() - node.setups()) as u64;
        ensure!(row.restarts == restarts, "it restarted {restarts} times");
        if node.log.transform().is_some() && node.log.openings.iter().any(Call::is_done) {
            let retries = (node.log.calls.len() - node.items.len() + node.setups() - 1) as u64;
            ensure!(row.retries == retries, "it retried {retries} times");
        }
        Ok(())
    }

    pub(super) fn check_result(&self) -> Check {
        let sources = || self.nodes.iter().filter(|node| node.log.is_source());
        let all_read = sources().all(|source| source.log.exhausted || self.feeds_a_take(source));
        let first_read = sources()
            .filter_map(|it| Some(it.log.calls.first()?.began))
            .min();
        for node in self.nodes.iter().filter(|it| it.log.has_resources()) {
            let (name, log) = (&node.log.name, node.log);
            let is_open = |at| log.openings.iter().any(|it| it.is_done() && it.ended < at);
            ensure!(
                first_read.is_none_or(is_open),
                "input is read before {name} is open"
            );
            let opened = log.openings.iter().filter(|it| it.is_done()).count();
            let closed = log.closings.len();
            let balanced = closed == opened || (closed < opened && self.was_cut_short());
            ensure!(
                balanced,
                "{name} is opened {opened} times and closed {closed}"
            );
            let completed = log.closings.last().is_some_and(|it| it.1);
            let whole = all_read && self.is_all_done();
            ensure!(
                !completed || whole,
                "{name} is told that an unfinished run is complete"
            );
            let clean = self.succeeded() && self.report().is_some_and(|it| !it.stopped());
            ensure!(
                completed || !clean,
                "{name} is not told that the run is complete"
            );
        }

        let Some(error) = self.error() else {
            let stopped = self.report().map(|report| report.stopped());
            ensure!(
                stopped != Some(false) || all_read,
                "input is left without a word"
            );
            let signalled = self.journal.signalled.is_some();
            ensure!(
                stopped != Some(true) || signalled,
                "nothing stopped the run"
            );
            let fatal = |call: &Call| call.ending == Ending::Failed(Verdict::Fatal);
            let mut calls = self
                .nodes
                .iter()
                .flat_map(|it| it.log.calls.iter().chain(&it.log.chores));
            ensure!(
                !self.succeeded() || !calls.any(fatal),
                "a fatal failure ends cleanly"
            );
            return Ok(());
        };
        if error.kind() == RunErrorKind::OutOfGrace {
            ensure!(self.grace_ran_out(), "the grace had not ended");
            return Ok(());
        }
        // The pipeline's own steps have names of the engine's choosing.
        let is_blamed = |node: &&Seen<'_>| match node.log.role {
            Role::Step(_) => error.node().starts_with("map") && node.has_fault(),
            Role::Fan(_) => error.node().starts_with("route") && self.could_fail(node),
            _ => node.log.name == error.node(),
        };
        let blamed = self.nodes.iter().find(is_blamed);
        let Some(blamed) = blamed.filter(|node| self.could_fail(node)) else {
            return Err("the run fails at a node where nothing went wrong".into());
        };
        if let (Some(_), RunErrorKind::Failed) = (blamed.log.transform(), error.kind()) {
            let failed = blamed
                .items
                .values()
                .find(|it| Some(it.index) == error.index());
            let true_to_life = failed.is_some_and(|it| {
                it.calls.len() == error.attempts() as usize
                    && blamed.verdict(it.last()) == Some(error.verdict())
            });
            ensure!(true_to_life, "the error does not describe a failed item");
        }
        self.check_downstream(blamed)
    }

    pub(super) fn could_fail(&self, node: &Seen<'_>) -> bool {
        let shares = |it: &Seen<'_>| {
            it.log
                .transform()
                .is_some_and(|it| matches!(it.guard, Guard::Shared))
        };
        node.has_fault()
            || self.is_overwhelmed(node)
            || (shares(node) && self.nodes.iter().any(|it| shares(it) && it.has_fault()))
    }

    /// A node with no trouble at it or after it finishes all that it was given. Unless it follows
    /// the node that failed, it has only five seconds for that.
    fn check_downstream(&self, failed: &Seen<'_>) -> Check {
        let mut troubled = HashSet::new();
        for node in self.nodes.iter().rev() {
            // An aggregate or a join keeps back what would be partial.
            let keeps_back = node.log.is_stateful() || self.feeds_a_take(node);
            let owner = match node.log.role {
                Role::Letters(_, owner) => owner,
                _ => node.id,
            };
            let is_late = self.run.ended >= Duration::from_secs(5)
                && !self.leads_to(failed, &|it| it.id == owner);
            if keeps_back || is_late || self.could_fail(node) || troubled.contains(&node.id) {
                troubled.extend(&node.log.after);
                if let Role::Letters(_, owner) = node.log.role {
                    troubled.insert(owner);
                }
            } else if let Some(row) = self.row(node).filter(|_| !self.was_cut_short()) {
                ensure!(row.unsettled == 0, "{} does not finish its items", row.name);
            }
        }
        Ok(())
    }
}
