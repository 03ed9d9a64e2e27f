//! A token is settled when all that came from its item is done, and no sooner, and comes back once.

use steadline::Settlement;

use super::graph::{LEFT, RIGHT};
use super::{Check, Model, Seen, ensure};
use crate::journal::{Call, Moment, Role};

/// When the last thing that came from an item was done.
#[derive(Clone, Copy)]
struct Resolution {
    at: Moment,
    /// All of it was written. A function cannot see the other ways in which an item is settled.
    certain: bool,
}

/// For each item, `None` if something that came from it was never done.
struct Resolutions(Vec<Option<Resolution>>);

impl Resolution {
    fn surely(at: Moment) -> Self {
        Self { at, certain: true }
    }

    fn perhaps(at: Moment) -> Self {
        Self { at, certain: false }
    }

    fn and(self, other: Self) -> Self {
        Self {
            at: self.at.max(other.at),
            certain: self.certain && other.certain,
        }
    }
}

impl Resolutions {
    /// `own`, together with all that `calls` made.
    fn with_outputs<'a>(
        &self,
        own: Resolution,
        calls: impl IntoIterator<Item = &'a Call>,
    ) -> Option<Resolution> {
        let mut outputs = calls.into_iter().flat_map(|call| &call.outputs);
        outputs.try_fold(own, |all, &output| Some(all.and(self.0[output]?)))
    }
}

impl Model<'_> {
    /// Works from the sinks back to the sources.
    fn resolutions(&self) -> Resolutions {
        let mut found = Resolutions(vec![None; self.journal.makers.len()]);
        for node in self.nodes.iter().rev() {
            match node.log.role {
                Role::Letters(..) => continue,
                Role::Join(_) => self.resolve_uncalled(node, &mut found),
                // A fan-out does not wait for a branch that wants no more.
                Role::Branch(_) if self.leads_only_to_takes(node) => {
                    for item in self.made_for(&self.nodes[node.log.after[0]], node) {
                        found.0[item] = Some(Resolution::perhaps(Moment::default()));
                    }
                }
                _ => {}
            }
            for (&item, history) in &node.items {
                let last = history.last();
                found.0[item] = if node.passes_on(history) {
                    let certain = node.log.sink().is_some() || !last.outputs.is_empty();
                    let own = Resolution {
                        at: last.ended,
                        certain,
                    };
                    found.with_outputs(own, history.calls.iter().copied())
                } else if let Some(letter) = self.letter(node, item) {
                    Some(Resolution::surely(letter.ended))
                } else {
                    node.may_skip(last).then(|| Resolution::perhaps(last.ended))
                };
            }
        }
        found
    }

    /// A join's left items with no partner, and its right ones, which wait for the last left one.
    fn resolve_uncalled(&self, join: &Seen<'_>, found: &mut Resolutions) {
        let keyed = &join.log.keyed;
        for &(left, at) in keyed[LEFT]
            .iter()
            .filter(|it| join.partners(it.0).is_empty())
        {
            found.0[left] = Some(Resolution::perhaps(at));
        }
        if !self.is_whole(join) && !self.leads_only_to_takes(join) {
            return;
        }
        let ended = keyed
            .iter()
            .flatten()
            .map(|it| it.1)
            .max()
            .unwrap_or_default();
        for &(right, _) in &keyed[RIGHT] {
            let pairs = join.log.calls.iter().filter(|call| {
                call.partner == Some(right) && join.passes_on(&join.items[&call.items[0]])
            });
            found.0[right] = found.with_outputs(Resolution::perhaps(ended), pairs);
        }
    }

    /// Whether every record that was read is done with, unless a take had no use for it.
    pub(super) fn is_all_done(&self) -> bool {
        let resolutions = self.resolutions();
        let sources = self
            .nodes
            .iter()
            .filter(|it| it.log.is_source() && !self.feeds_a_take(it));
        (sources.flat_map(|it| it.items.keys())).all(|&token| resolutions.0[token].is_some())
    }

    /// Whether a run after this one may find nothing to read.
    pub(crate) fn has_read_all(&self) -> bool {
        let mut sources = self.nodes.iter().filter(|it| it.log.is_source());
        self.is_all_done() && sources.all(|it| it.log.exhausted || self.feeds_a_take(it))
    }

    /// The next run passes over only what this one was done with, and after a clean stop all of that.
    pub(crate) fn check_resume(&self, next: &Model<'_>) -> Check {
        let Resolutions(resolutions) = self.resolutions();
        let has_state = self
            .nodes
            .iter()
            .any(|it| it.log.is_stateful() || it.is_take());
        for (source, again) in self.nodes.iter().zip(&next.nodes) {
            let Some(first) = again.log.resumed_at else {
                continue;
            };
            let is_done = |call: &&Call| resolutions[call.items[0]].is_some();
            let done = source.log.calls.iter().take_while(is_done).count();
            ensure!(
                first <= done,
                "resumes at {first}, though only {done} were done"
            );
            ensure!(
                has_state || !self.succeeded() || first == source.log.accepted,
                "resumes at {first} after a clean stop"
            );
        }
        let finished = next.report().is_some_and(|it| it.already_finished());
        ensure!(!finished, "is taken to have finished");
        Ok(())
    }

    pub(super) fn check_settlement(&self) -> Check {
        if self.case.resumes {
            return Ok(());
        }
        let Resolutions(resolutions) = self.resolutions();
        let mut back = vec![None; resolutions.len()];
        for &(token, settlement, at) in &self.journal.returned {
            ensure!(
                back[token].replace(settlement).is_none(),
                "token {token} comes back twice"
            );
            if settlement == Settlement::Settled {
                let due = resolutions[token].is_some_and(|it| it.at < at);
                ensure!(due, "token {token} is settled early");
            } else {
                let written = resolutions[token].is_some_and(|it| it.certain);
                ensure!(
                    !written,
                    "token {token} is abandoned, though all of it was written"
                );
            }
        }

        for source in self.nodes.iter().filter(|it| it.log.is_source()) {
            let owes = self.succeeded() && !self.may_leave(source);
            for (place, call) in source.log.calls.iter().enumerate() {
                let token = call.items[0];
                ensure!(
                    back[token].is_some() || self.was_cut_short(),
                    "token {token} never comes back"
                );
                let settled = back[token] == Some(Settlement::Settled);
                let owed = owes && place < source.log.accepted;
                ensure!(
                    settled || !owed,
                    "the run succeeds with token {token} unsettled"
                );
            }
        }
        Ok(())
    }
}
