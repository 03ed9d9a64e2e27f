//! Where a value comes from, and where it goes, within one function.

use std::collections::HashSet;
use std::iter::successors;

use syn::{Expr, Pat};

use super::handler::has_variant;
use super::{Position, Site, Style};

/// Methods that put their argument into their receiver.
const FILLS: &[&str] = &[
    "push",
    "push_back",
    "push_str",
    "insert",
    "append",
    "extend",
    "spawn",
];
/// Methods that leave a `Result` a `Result`, with the same value.
const ADAPTERS: &[&str] = &[
    "map_err",
    "context",
    "with_context",
    "wrap_err",
    "inspect_err",
];

impl<'a> Site<'a> {
    /// Every expression that its value is computed from, itself included.
    pub(crate) fn inputs(self) -> Vec<Self> {
        let (mut inputs, mut pending, mut seen) = (Vec::new(), vec![self], HashSet::new());
        while let Some(root) = pending.pop() {
            for site in root.subtree() {
                inputs.push(site);
                for &id in site.entry().variables.iter().filter(|&&id| seen.insert(id)) {
                    let variable = &self.body.variables[id];
                    pending.extend(variable.source.map(|source| self.at(source)));
                    pending.extend(self.body.uses(variable).filter_map(Self::change));
                }
            }
        }
        inputs
    }

    /// The expression that assigns to this variable, or adds to it.
    fn change(self) -> Option<Self> {
        let parent = self
            .parent()
            .filter(|it| it.children().next() == Some(self))?;
        let is_local = self.variable()?.parameter.is_none();
        (is_local && (parent.calls(FILLS) || matches!(parent.expr(), Expr::Assign(_))))
            .then_some(parent)
    }

    /// The expressions that hold its value, if it succeeds, where something is done with it.
    /// There are none if the value is dropped unseen.
    pub(crate) fn destinations(self) -> Vec<Self> {
        let mut ends = self.follow(true);
        ends.retain(|end| !end.is_discarded() && !end.parent().is_some_and(Self::drops_value));
        ends
    }

    /// The expressions that hold its `Result` where that is tested, unwrapped or dropped.
    pub(super) fn results(self) -> Vec<Self> {
        self.follow(false)
    }

    fn follow(self, unwrap: bool) -> Vec<Self> {
        let (mut ends, mut pending) = (Vec::new(), vec![self]);
        while let Some(site) = pending.pop() {
            if let Some(parent) = site.parent().filter(|parent| parent.carries(site, unwrap)) {
                pending.push(parent);
                continue;
            }
            let patterns = site.patterns();
            let is_test = |it: &&Pat| has_variant(it, "Ok") || has_variant(it, "Err");
            let opens = |it: &&Pat| is_test(it) || has_variant(it, "Some");
            let is_inspected = match site.position() {
                Position::Let(pattern) => matches!(pattern, Pat::Struct(_)),
                _ => !patterns.iter().any(opens),
            };
            if is_inspected || site.is_discarded() || (!unwrap && patterns.iter().any(is_test)) {
                ends.push(site);
                continue;
            }
            let variables = self.body.variables.iter();
            let bound = variables.filter(|it| it.source == Some(site.id) && !it.is_error);
            pending.extend(bound.flat_map(|variable| self.body.uses(variable)));
        }
        ends
    }

    /// Whether its value is that of `inner`, which is one of its children.
    fn carries(self, inner: Self, unwrap: bool) -> bool {
        let is_first = self.children().next() == Some(inner);
        match self.expr() {
            Expr::Await(_) => true,
            Expr::Try(_) => unwrap,
            Expr::Match(_) => !is_first,
            Expr::Block(_) => {
                matches!(inner.position(), Position::Value) && self.children().last() == Some(inner)
            }
            Expr::MethodCall(_) => {
                let unwraps = unwrap && self.calls(&["unwrap", "expect"]);
                let keeps_error = !unwrap && self.calls(&["and_then", "map", "inspect"]);
                is_first && (unwraps || keeps_error || self.calls(ADAPTERS) || self.is_mark())
            }
            _ => unwrap && self.calls_as(Style::Function, &["timeout"]),
        }
    }

    /// The call that runs the closure or the block which it is the value of.
    pub(crate) fn runner(self) -> Option<Self> {
        let is_value = |it: &Self| {
            let is_last = |outer: Self| outer.children().last() == Some(*it);
            matches!(it.position(), Position::Value) && it.parent().is_some_and(is_last)
        };
        let is_wrapper = |it: &Self| {
            matches!(
                it.expr(),
                Expr::Closure(_) | Expr::Async(_) | Expr::Block(_)
            )
        };
        let outwards = successors(Some(self.chain_end()), |it| {
            Some(*it).filter(is_value)?.parent().filter(is_wrapper)
        });
        let closure = outwards.last().filter(|it| it.is_closure())?;
        closure.ancestors().find(|it| it.is_future())
    }

    /// The patterns that its value is matched against.
    pub(super) fn patterns(self) -> Vec<&'a Pat> {
        let test = self
            .parent()
            .filter(|it| it.children().next() == Some(self));
        match (self.position(), test.map(Self::expr)) {
            (Position::Let(pattern), _) => vec![pattern],
            (_, Some(Expr::Let(test))) => vec![&test.pat],
            (_, Some(Expr::Match(test))) => test.arms.iter().map(|arm| &arm.pat).collect(),
            _ => Vec::new(),
        }
    }

    fn drops_value(self) -> bool {
        let ignores = |function: Self| match function.expr() {
            Expr::Closure(closure) => matches!(closure.inputs.first(), Some(Pat::Wild(_))),
            Expr::Path(name) => name.path.is_ident("drop"),
            _ => false,
        };
        self.calls(&["map"]) && self.argument(0).is_some_and(ignores)
    }

    /// Whether `later` can run after it, and not only in its stead or to handle its failure.
    pub(crate) fn leads_to(self, later: Self) -> bool {
        let mut around = self.ancestors().take_while(|outer| !outer.contains(later));
        let leaves = |outer: Self| {
            let last = outer
                .branches()
                .map_or(outer.children().last(), |(mut then, _)| then.pop());
            last.into_iter()
                .chain([outer])
                .any(|it| matches!(it.expr(), Expr::Return(_) | Expr::Continue(_)))
        };
        let is_alternative = |common: Self| match common.branches() {
            Some((then, _)) => ![self, later]
                .iter()
                .all(|it| then.iter().any(|step| step.contains(*it))),
            None => matches!(common.expr(), Expr::Match(_)),
        };
        let common = self.ancestors().find(|outer| outer.contains(later));
        later.id >= self.chain_end().entry().end
            && !around.any(leaves)
            && !common.is_some_and(is_alternative)
    }
}
