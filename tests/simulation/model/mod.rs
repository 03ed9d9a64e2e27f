//! What a run promises, checked against what its nodes saw.

mod account;
mod graph;
mod repeats;
mod settlement;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use steadline::{Report, RunError, RunErrorKind, Verdict};

use crate::case::{Case, Fate, Form};
use crate::journal::{Call, Ending, ItemId, Journal, Log, NodeId, Role};
use crate::run::{End, Run};
use crate::world::Clock;

/// `Err` says which promise was broken.
pub(crate) type Check = Result<(), String>;

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
pub(crate) use ensure;

pub(crate) struct Model<'a> {
    case: &'a Case,
    run: &'a Run,
    pub(crate) journal: &'a Journal,
    pub(crate) nodes: Vec<Seen<'a>>,
}

/// One node's log, with its calls arranged by item.
pub(crate) struct Seen<'a> {
    id: NodeId,
    pub(crate) log: &'a Log,
    pub(crate) items: BTreeMap<ItemId, History<'a>>,
    letters: Option<NodeId>,
    /// The nodes that are given its results.
    next: Vec<NodeId>,
    timeout: Option<Duration>,
    pauses: bool,
}

pub(crate) struct History<'a> {
    pub(crate) index: u64,
    calls: Vec<&'a Call>,
}

impl<'a> History<'a> {
    pub(crate) fn last(&self) -> &'a Call {
        self.calls[self.calls.len() - 1]
    }
}

impl<'a> Model<'a> {
    pub(crate) fn new(case: &'a Case, run: &'a Run) -> Self {
        let journal = &run.journal;
        let seen = |(id, log): (NodeId, &'a Log)| {
            let mut items = BTreeMap::new();
            for call in &log.calls {
                for (index, &item) in (call.index..).zip(&call.items) {
                    let calls = Vec::new();
                    let history = items.entry(item).or_insert(History { index, calls });
                    history.calls.push(call);
                }
            }
            let takes_letters = |log: &Log| matches!(log.role, Role::Letters(_, of) if of == id);
            let transform = log.transform();
            let breaker = transform.and_then(|it| it.breaker(case));
            Seen {
                id,
                log,
                items,
                letters: journal.nodes.iter().position(takes_letters),
                next: (0..journal.nodes.len())
                    .filter(|&it| journal.nodes[it].after.contains(&id))
                    .collect(),
                timeout: transform.and_then(|it| Some(run.clock.span(it.timeout?))),
                pauses: breaker.is_some_and(|it| it.max_pause.is_some()),
            }
        };
        Self {
            case,
            run,
            journal,
            nodes: journal.nodes.iter().enumerate().map(seen).collect(),
        }
    }

    pub(crate) fn check(&self) -> Check {
        ensure!(!matches!(self.run.end, End::Hung), "the run hangs");
        let left = self.run.left;
        ensure!(left == [0; 3], "tasks, nodes and items left: {left:?}");
        for node in &self.nodes {
            let checks = [
                Self::check_repeats,
                Self::check_account,
                Self::check_graph,
                Self::check_timing,
            ];
            let checked = checks.iter().try_for_each(|check| check(self, node));
            checked.map_err(|broken| format!("{}: {broken}", node.log.name))?;
        }
        self.check_settlement()?;
        self.check_result()?;
        self.check_promptness()
    }

    pub(crate) fn error(&self) -> Option<&'a RunError> {
        match &self.run.end {
            End::Returned(result) => result.as_ref().err(),
            _ => None,
        }
    }

    pub(crate) fn report(&self) -> Option<&'a Report> {
        match &self.run.end {
            End::Returned(result) => Some(result.as_ref().unwrap_or_else(|it| it.report())),
            _ => None,
        }
    }

    /// Whether two items have failed since the node's last success, and it could try no other: none
    /// had come, or its window was full.
    pub(crate) fn looks_like_an_outage(&self, node: &Seen<'_>) -> bool {
        let calls = &node.log.calls;
        let worked = calls.iter().rfind(|it| it.is_done()).map(|it| it.began);
        let is_failing = |it: &&History<'_>| Some(it.last().began) > worked;
        let failing = Vec::from_iter(node.items.values().filter(is_failing));
        let has_no_witness = |it: &&History<'_>| Some(it.calls[0].began) > worked;
        let next = node.items.len() as u64;
        let window = node.log.transform().map_or(0, |it| it.window()) as u64;
        let is_full = failing.iter().any(|it| next - it.index >= window);
        let is_next = |it: &ItemId| !node.items.contains_key(it);
        let is_at_hand = |call: &Call| {
            call.ended < calls[calls.len() - 1].began && call.outputs.iter().any(is_next)
        };
        let mut makers = node.log.after.iter().map(|it| self.nodes[*it].log);
        let had_more = makers.any(|it| it.calls.iter().any(is_at_hand));
        failing.len() > 1 && failing.iter().any(has_no_witness) && (is_full || !had_more)
    }

    fn succeeded(&self) -> bool {
        matches!(self.run.end, End::Returned(Ok(_)))
    }

    /// Whether the run may have been ended with its nodes still at work.
    fn was_cut_short(&self) -> bool {
        let out_of_grace = self
            .error()
            .is_some_and(|it| it.kind() == RunErrorKind::OutOfGrace);
        out_of_grace || self.grace_ran_out() || matches!(self.run.end, End::Dropped)
    }

    /// The call that wrote the dead letter for `item` of `node`.
    fn letter(&self, node: &Seen<'_>, item: ItemId) -> Option<&'a Call> {
        let call = self.nodes[node.letters?].items.get(&item)?.last();
        call.is_done().then_some(call)
    }

    /// Whether the node's calls and its task can be told apart in time.
    fn is_in_step(&self, node: &Seen<'_>) -> bool {
        self.is_paused() && node.form() != Form::Blocking
    }

    fn is_paused(&self) -> bool {
        self.run.clock == Clock::Paused
    }
}

impl Seen<'_> {
    fn timed_out(&self, call: &Call) -> bool {
        call.ending == Ending::Cut && self.timeout.is_some_and(|limit| call.took() >= limit)
    }

    fn form(&self) -> Form {
        self.log.transform().map_or(Form::Borrows, |it| it.form)
    }

    fn is_idempotent(&self) -> bool {
        self.log.transform().is_none_or(|it| it.idempotent)
    }

    /// The verdict that a failed call is due.
    fn verdict(&self, call: &Call) -> Option<Verdict> {
        let verdict = match call.ending {
            Ending::Done | Ending::Running => return None,
            Ending::Cut if self.log.sink().is_some() => Verdict::Unknown,
            Ending::Cut => Verdict::Transient,
            Ending::Failed(verdict) => verdict,
        };
        let verdict = match (self.form(), verdict) {
            (_, Verdict::Fatal) => verdict,
            (Form::Writes, _) => Verdict::Unknown,
            (Form::Reads, Verdict::Refused | Verdict::Transient) if call.ending != Ending::Cut => {
                Verdict::Exhausted
            }
            (Form::Reads, Verdict::Unusable) => Verdict::Permanent,
            _ => verdict,
        };
        let may_have_landed = matches!(
            verdict,
            Verdict::Transient | Verdict::Exhausted | Verdict::Unusable
        );
        Some(if may_have_landed && !self.is_idempotent() {
            Verdict::Unknown
        } else {
            verdict
        })
    }

    /// Whether `call`, as an item's last, allows it to be dead-lettered.
    fn may_reject(&self, call: &Call) -> bool {
        match self.verdict(call) {
            None | Some(Verdict::Broken | Verdict::Fatal) => false,
            _ if call.ending == Ending::Cut && !self.timed_out(call) => false,
            Some(Verdict::Permanent | Verdict::Unusable | Verdict::Unknown) => true,
            Some(_) => self.log.sink().is_none(),
        }
    }

    /// Nothing tells a function that its item was skipped, so this is as much as can be known.
    fn may_skip(&self, call: &Call) -> bool {
        let skips = self.log.node().is_some_and(|node| {
            matches!(node.fate, Fate::Skip) || (node.is_wilful() && self.log.transform().is_some())
        });
        skips && self.may_reject(call) && self.verdict(call) != Some(Verdict::Unknown)
    }

    fn has_fault(&self) -> bool {
        let is_fault =
            |call: &Call| matches!(call.ending, Ending::Failed(_)) || self.timed_out(call);
        self.log.everything().any(is_fault)
    }
}
