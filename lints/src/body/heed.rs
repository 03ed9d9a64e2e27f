//! Whether the failures in a set of results, or in a task's, can change what a function does.
//!
//! The value is followed forwards with a count of the `Result`s around it: two for a task's, of
//! which `?` takes only the outer. Zero is for something derived from them, such as a count.

use syn::{Expr, Pat};

use super::handler::has_variant;
use super::{Position, Site};

/// Methods that pass every result on as it is.
const KEEPS: &[&str] = &[
    "iter",
    "into_iter",
    "enumerate",
    "zip",
    "collect",
    "context",
    "with_context",
    "map_err",
    "transpose",
];
/// Methods that leave only the successes, the errors or a fact about them.
const SIFTS: &[&str] = &[
    "is_ok",
    "is_err",
    "ok",
    "flatten",
    "filter",
    "filter_map",
    "count",
    "any",
    "all",
];
/// Methods that say how many results there are, and nothing of their outcome.
const SIZES: &[&str] = &["len", "count", "is_empty", "is_some"];

impl Site<'_> {
    /// False only if each way that its value takes ends in a log, or nowhere.
    pub(crate) fn is_heeded(self, layers: usize) -> bool {
        let mut pending = vec![(self, layers)];
        while let Some((site, layers)) = pending.pop() {
            let is_logged = site.is_logged() && !site.parent().is_some_and(Self::is_unwrap);
            if !is_logged && !site.is_discarded() && site.heeds(layers, &mut pending) {
                return true;
            }
        }
        false
    }

    /// Whether the next use of the value settles it. If not, `pending` gets where it goes on.
    fn heeds(self, layers: usize, pending: &mut Vec<(Self, usize)>) -> bool {
        let (patterns, parent) = (self.patterns(), self.parent());
        let is_first = parent.is_some_and(|it| it.children().next() == Some(self));
        let is_iterated =
            is_first && parent.is_some_and(|it| matches!(it.expr(), Expr::ForLoop(_)));
        if !patterns.is_empty() || is_iterated {
            let opened = patterns.iter().map(|it| depth(it)).max().unwrap_or(0);
            let is_tested = !matches!(self.position(), Position::Let(_)) && !is_iterated;
            if opened > 0 && opened >= layers || is_tested && layers == 0 {
                let test = self.ancestors().find(|it| it.condition().is_some());
                return !is_tested || test.is_none_or(Self::reacts);
            }
            let variables = self.body.variables.iter();
            let bound = variables.filter(|it| it.source == Some(self.id) && !it.is_error);
            let uses = bound.flat_map(|variable| self.body.uses(variable));
            pending.extend(uses.map(|it| (it, layers - opened)));
            return false;
        }
        let Some(parent) = parent else {
            return true;
        };
        let is_plain = || {
            !parent
                .arguments()
                .flat_map(Self::subtree)
                .any(Self::may_fail)
        };
        let layers = match parent.expr() {
            _ if parent.condition() == Some(self) => return parent.reacts(),
            _ if parent.is_unwrap() && layers > 1 => layers - 1,
            Expr::Await(_) | Expr::Reference(_) | Expr::Unary(_) | Expr::Binary(_) => layers,
            Expr::MethodCall(_) if is_first && parent.calls(SIZES) && layers > 0 => return false,
            Expr::MethodCall(_) if is_first && parent.calls(KEEPS) => layers,
            Expr::MethodCall(_) if is_first && (parent.calls(SIFTS) || parent.calls(SIZES)) => {
                if !is_plain() {
                    return true;
                }
                0
            }
            _ => return true,
        };
        pending.push((parent, layers));
        // `total += failures` keeps them for later.
        matches!(parent.expr(), Expr::Binary(_)) && parent.is_discarded()
    }

    /// Whether a branch of this test does more than log.
    fn reacts(self) -> bool {
        let may_count = !self.following().any(Self::may_fail);
        !self.children().skip(1).all(|it| it.only_logs(may_count))
    }

    fn may_fail(self) -> bool {
        self.is_failure() || self.is_unwrap()
    }
}

/// How many `Result`s the pattern opens.
fn depth(pattern: &Pat) -> usize {
    match pattern {
        Pat::Guard(guarded) => depth(&guarded.pat),
        Pat::TupleStruct(it) => {
            let is_result = it.path.is_ident("Ok") || it.path.is_ident("Err");
            usize::from(is_result) + it.elems.iter().map(depth).max().unwrap_or(0)
        }
        Pat::Tuple(it) => it.elems.iter().map(depth).max().unwrap_or(0),
        _ => usize::from(has_variant(pattern, "Ok") || has_variant(pattern, "Err")),
    }
}
