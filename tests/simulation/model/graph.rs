//! Fan-outs, takes, aggregates and joins: what each passes on, and that none of it is partial.

use std::collections::HashSet;

use super::{Check, History, Model, Seen, ensure};
use crate::case::{Aggregate, Join, Step};
use crate::journal::{Call, ItemId, Role};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

impl Model<'_> {
    pub(super) fn check_graph(&self, node: &Seen<'_>) -> Check {
        match &node.log.role {
            Role::Step(Step::Take { count }) => {
                ensure!(node.items.len() as u64 <= *count, "takes too many");
            }
            Role::Aggregate(spec) => self.check_groups(node, spec)?,
            Role::Join(spec) => self.check_pairs(node, spec)?,
            _ => {}
        }
        if self.succeeded() && !self.report().is_some_and(|it| it.stopped()) {
            let excused = self.is_filled(node) || self.leads_only_to_takes(node);
            ensure!(
                excused || self.is_whole(node),
                "is not given all of its items"
            );
        }
        Ok(())
    }

    /// What `maker` has made for `node`, in the order of its own input.
    pub(super) fn made_for(&self, maker: &Seen<'_>, node: &Seen<'_>) -> Vec<ItemId> {
        let mut calls: Vec<_> = maker.log.calls.iter().collect();
        calls.retain(|call| call.is_done() && maker.passes_on(&maker.items[&call.items[0]]));
        calls.sort_by_key(|call| call.index);
        let made = calls
            .iter()
            .flat_map(|call| call.outputs.iter().enumerate());
        let own = made.filter(|&(place, &item)| match (&maker.log.role, &node.log.role) {
            (Role::Fan(deal), Role::Branch(side)) => deal.branch(item, place) == Some(*side),
            _ => true,
        });
        own.map(|(_, &item)| item).collect()
    }

    /// Whether `node` has seen everything that the whole input would bring it.
    pub(super) fn is_whole(&self, node: &Seen<'_>) -> bool {
        (0..node.log.after.len()).all(|input| self.is_whole_from(node, input))
    }

    pub(super) fn is_whole_from(&self, node: &Seen<'_>, input: usize) -> bool {
        let maker = &self.nodes[node.log.after[input]];
        let keyed: HashSet<_> = node.log.keyed.iter().flatten().map(|it| it.0).collect();
        let is_seen = |item: &ItemId| node.items.contains_key(item) || keyed.contains(item);
        let has_outcome = |it: &History<'_>| maker.passes_on(it) || maker.may_reject(it.last());
        let finished = match maker.log.role {
            Role::Source(_) => maker.log.exhausted,
            _ => self.is_filled(maker) || self.is_whole(maker),
        };
        finished
            && maker.items.values().all(has_outcome)
            && self.made_for(maker, node).iter().all(is_seen)
    }

    fn is_filled(&self, node: &Seen<'_>) -> bool {
        matches!(node.log.role, Role::Step(Step::Take { count }) if node.items.len() as u64 == count)
    }

    /// Whether `holds` for `node` or for any node after it.
    pub(super) fn leads_to(&self, node: &Seen<'_>, holds: &impl Fn(&Seen<'_>) -> bool) -> bool {
        holds(node)
            || node
                .next
                .iter()
                .any(|&next| self.leads_to(&self.nodes[next], holds))
    }

    pub(super) fn feeds_a_take(&self, node: &Seen<'_>) -> bool {
        node.next
            .iter()
            .any(|&next| self.leads_to(&self.nodes[next], &|it| it.is_take()))
    }

    /// Whether nothing after `node` may want any more items, in a run with nothing wrong.
    pub(super) fn leads_only_to_takes(&self, node: &Seen<'_>) -> bool {
        let mut next = node.next.iter().map(|&next| &self.nodes[next]);
        !node.next.is_empty()
            && next.all(|it| {
                (it.is_take() && (self.is_filled(it) || !self.succeeded()))
                    || self.leads_only_to_takes(it)
            })
    }

    /// Whether `node` may be left with items in a run that succeeds: those that it read ahead of a
    /// take, or after a stop, those of an aggregate or a join that can no longer be whole.
    pub(super) fn may_leave(&self, node: &Seen<'_>) -> bool {
        let stopped = self.report().is_some_and(|it| it.stopped());
        self.feeds_a_take(node) || (stopped && self.leads_to(node, &|it| it.log.is_stateful()))
    }

    /// Whether `node` may have failed on an item that has no branch, or on its `max_state`.
    pub(super) fn is_overwhelmed(&self, node: &Seen<'_>) -> bool {
        let offered = || {
            let makers = node.log.after.iter().map(|&maker| &self.nodes[maker]);
            makers
                .map(|maker| self.made_for(maker, node).len())
                .sum::<usize>()
        };
        match &node.log.role {
            Role::Fan(deal) => node
                .log
                .calls
                .iter()
                .any(|it| deal.branch(it.outputs[0], 0).is_none()),
            Role::Aggregate(spec) => offered() + spec.keys > spec.max_state,
            Role::Join(spec) => offered() > spec.max_state,
            _ => false,
        }
    }

    fn check_groups(&self, node: &Seen<'_>, spec: &Aggregate) -> Check {
        let mut waiting = vec![Vec::new(); spec.keys];
        for call in node.log.calls.iter().filter(|it| it.is_done()) {
            waiting[call.items[0] % spec.keys].push(call);
        }
        let whole = self.is_whole(node) || self.leads_only_to_takes(node);
        for group in &self.nodes[node.next[0]].log.calls {
            let (items, is_first) = (&group.items, |it: &&Call| {
                Some(&it.outputs[0]) == group.items.first()
            });
            let Some(folds) = waiting
                .iter_mut()
                .find(|it| it.first().is_some_and(is_first))
            else {
                return Err(format!("passes on {items:?} out of turn"));
            };
            let folded: Vec<_> = folds.drain(..items.len().min(folds.len())).collect();
            ensure!(
                folded.iter().map(|it| &it.outputs[0]).eq(items),
                "passes on {items:?}, which is no group"
            );
            let closed = match (spec.count, spec.period) {
                (Some(count), _) => items.len() == count,
                (_, Some(period)) => {
                    let before_stop = self.journal.signalled.is_none_or(|at| folded[0].began < at);
                    !self.is_paused()
                        || (before_stop && group.began.time >= self.run.clock.span(period))
                }
                _ => false,
            };
            ensure!(
                closed || (whole && folds.is_empty()),
                "passes on {items:?}, which is partial"
            );
        }
        Ok(())
    }

    pub(super) fn check_sides(&self, join: &Seen<'_>) -> Check {
        for (keyed, &maker) in join.log.keyed.iter().zip(&join.log.after) {
            self.check_prefix(
                &self.nodes[maker],
                join,
                keyed.iter().map(|it| it.0).collect(),
            )?;
        }
        Ok(())
    }

    fn check_pairs(&self, node: &Seen<'_>, spec: &Join) -> Check {
        let whole = self.is_whole_from(node, RIGHT) || self.leads_only_to_takes(node);
        ensure!(
            whole || node.log.keyed[LEFT].is_empty(),
            "joins with part of its right side"
        );
        ensure!(
            node.log.keyed[RIGHT].len() <= spec.max_state,
            "passes its `max_state`"
        );
        for (&item, history) in &node.items {
            let met: Vec<_> = history.calls.iter().map(|call| call.partner).collect();
            ensure!(
                node.partners(item).starts_with(&met),
                "pairs item {item} with {met:?}"
            );
            let went_on = history
                .calls
                .iter()
                .rev()
                .skip(1)
                .all(|call| call.is_done());
            ensure!(went_on, "goes on with item {item} after a failure");
        }
        Ok(())
    }
}

impl Seen<'_> {
    pub(super) fn is_take(&self) -> bool {
        matches!(self.log.role, Role::Step(Step::Take { .. }))
    }

    /// What a join is to pair a left item with.
    pub(super) fn partners(&self, left: ItemId) -> Vec<Option<ItemId>> {
        let Role::Join(spec) = &self.log.role else {
            return vec![None];
        };
        let rights = self.log.keyed[RIGHT].iter().map(|it| it.0);
        let partners: Vec<_> = rights
            .filter(|it| it % spec.keys == left % spec.keys)
            .map(Some)
            .collect();
        if partners.is_empty() && spec.left {
            vec![None]
        } else {
            partners
        }
    }

    /// Whether an item's results count. A join passes on all the pairs of a left item, or none.
    pub(super) fn passes_on(&self, history: &History<'_>) -> bool {
        let last = history.last();
        last.is_done() && self.partners(last.items[0]).last() == Some(&last.partner)
    }
}
