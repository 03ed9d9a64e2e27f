//! Follows calls from a node into the crate's helpers.
//!
//! The search runs backwards, once, from each helper that does the thing to its callers. So it is
//! linear in the size of the crate, ends on recursion, and finds the shortest path.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::iter::successors;

use steadline_syntax::{Diagnostic, Related};

use super::{Analysis, FunctionId, Subject};
use crate::body::Site;

/// A longer path is shown with its middle left out.
const MAX_SHOWN: usize = 6;

/// The helpers that the analysis reaches.
pub(super) struct CallGraph {
    helpers: Vec<FunctionId>,
    /// For each, the helpers that call it, with the call's place among their steps.
    callers: HashMap<FunctionId, Vec<(FunctionId, usize)>>,
}

impl CallGraph {
    fn new(analysis: &Analysis<'_>) -> Self {
        let (mut helpers, mut callers) = (Vec::new(), HashMap::new());
        let roots = analysis.nodes.iter().chain(&analysis.audited);
        let mut unread: VecDeque<_> = roots.map(|&id| (id, false)).collect();
        while let Some((id, is_helper)) = unread.pop_front() {
            for (place, step) in analysis.body(id).steps().enumerate() {
                let Some(helper) = step.helper() else {
                    continue;
                };
                let calls = callers.entry(helper).or_insert_with(|| {
                    helpers.push(helper);
                    unread.push_back((helper, true));
                    Vec::new()
                });
                calls.extend(is_helper.then_some((id, place)));
            }
        }
        Self { helpers, callers }
    }
}

/// Finds what `detect` finds, in a node or in anything that it calls.
pub(crate) struct Tracer<'a, 'i, T, F = fn(Site<'a>) -> Option<T>> {
    analysis: &'a Analysis<'i>,
    /// Whether the search goes by way of an expression.
    follows: fn(Site<'a>) -> bool,
    detect: F,
    routes: OnceCell<HashMap<FunctionId, Route<'a, T>>>,
}

/// How a helper comes to do the thing.
struct Route<'a, T> {
    /// The call that leads on, unless the helper does it itself.
    next: Option<Site<'a>>,
    origin: Site<'a>,
    what: T,
}

/// Something that a node does.
pub(crate) struct Trace<'a, T> {
    /// The expression in the node's own body.
    pub(crate) site: Site<'a>,
    pub(crate) what: T,
    /// The expressions in helpers that lead from `site` to the thing, ending with it.
    path: Vec<Site<'a>>,
}

impl<'a, 'i, T: Clone, F: Fn(Site<'a>) -> Option<T>> Tracer<'a, 'i, T, F> {
    pub(crate) fn new(analysis: &'a Analysis<'i>, detect: F) -> Self {
        Self {
            analysis,
            follows: |_| true,
            detect,
            routes: OnceCell::new(),
        }
    }

    /// Passes over the expressions that fail `follows`, in the node and in helpers.
    pub(crate) fn only(self, follows: fn(Site<'a>) -> bool) -> Self {
        Self { follows, ..self }
    }

    pub(crate) fn in_node(&self, subject: Subject<'a>) -> impl Iterator<Item = Trace<'a, T>> {
        subject.body.steps().filter_map(|site| self.at(site))
    }

    pub(crate) fn at(&self, site: Site<'a>) -> Option<Trace<'a, T>> {
        if let Some(what) = self.found(site) {
            return Some(Trace {
                site,
                what,
                path: Vec::new(),
            });
        }
        let route = |site: &Site<'a>| {
            let helper = site.helper()?;
            self.routes.get_or_init(|| self.search()).get(&helper)
        };
        let first = route(&site).filter(|_| (self.follows)(site))?;
        let steps = successors(first.next, |step| route(step)?.next);
        let path = steps.take(MAX_SHOWN - 1).chain([first.origin]).collect();
        Some(Trace {
            site,
            what: first.what.clone(),
            path,
        })
    }

    fn found(&self, site: Site<'a>) -> Option<T> {
        (self.detect)(site).filter(|_| (self.follows)(site))
    }

    fn search(&self) -> HashMap<FunctionId, Route<'a, T>> {
        let analysis = self.analysis;
        let graph = analysis.calls.get_or_init(|| CallGraph::new(analysis));
        let (mut routes, mut reached) = (HashMap::new(), VecDeque::new());
        for &helper in &graph.helpers {
            let mut steps = analysis.body(helper).steps();
            if let Some((origin, what)) = steps.find_map(|site| Some((site, self.found(site)?))) {
                routes.insert(
                    helper,
                    Route {
                        next: None,
                        origin,
                        what,
                    },
                );
                reached.push_back(helper);
            }
        }
        while let Some(helper) = reached.pop_front() {
            let (origin, what) = (routes[&helper].origin, routes[&helper].what.clone());
            for &(caller, place) in &graph.callers[&helper] {
                if let Entry::Vacant(route) = routes.entry(caller)
                    && let next @ Some(_) = analysis
                        .body(caller)
                        .steps()
                        .nth(place)
                        .filter(|it| (self.follows)(*it))
                {
                    reached.push_back(caller);
                    route.insert(Route {
                        next,
                        origin,
                        what: what.clone(),
                    });
                }
            }
        }
        routes
    }
}

impl Trace<'_, Diagnostic> {
    /// What was found, moved to the node's own expression if it is in a helper.
    pub(crate) fn located(self) -> Diagnostic {
        if self.path.is_empty() {
            return self.what;
        }
        let located = self.diagnostic(self.what.message.clone());
        let notes = [located.notes, self.what.notes].concat();
        Diagnostic {
            notes,
            help: self.what.help,
            ..located
        }
    }
}

impl<'a, T> Trace<'a, T> {
    /// Each expression on the way, from the node's own to the one that does the thing.
    pub(crate) fn sites(&self) -> impl DoubleEndedIterator<Item = Site<'a>> {
        [self.site].into_iter().chain(self.path.iter().copied())
    }

    /// Whether `end`, an expression in the last function on the way, depends on the node's item.
    pub(crate) fn uses_item(&self, end: Site<'a>) -> bool {
        let passed = |values: Vec<Site<'a>>, call: Site<'a>| {
            let inputs = values.into_iter().flat_map(Site::inputs);
            let parameters = inputs
                .flat_map(Site::variables)
                .filter_map(|it| it.parameter);
            let parameters: BTreeSet<_> = parameters.collect();
            parameters
                .into_iter()
                .filter_map(|it| call.passed(it))
                .collect()
        };
        let values = self.sites().rev().skip(1).fold(vec![end], passed);
        values.into_iter().any(Site::uses_item)
    }

    /// A diagnostic on the node's own expression, which shows the path if there is one.
    pub(crate) fn diagnostic(&self, message: String) -> Diagnostic {
        let mut diagnostic = Diagnostic::new(self.site.region(), message);
        let Some(last) = self.path.len().checked_sub(1) else {
            return diagnostic;
        };
        let mut names = vec![self.site.body.function.sig.ident.to_string()];
        let mut previous = self.site;
        for (position, &step) in self.path.iter().enumerate() {
            let function = step.body.function;
            if !previous
                .target()
                .is_some_and(|target| std::ptr::eq(target, function))
            {
                names.push("…".to_owned());
            }
            names.push(function.sig.ident.to_string());
            let verb = if position == last {
                "does it"
            } else {
                "leads on"
            };
            let label = format!("`{}` {verb} here", function.sig.ident);
            diagnostic.related.push(Related {
                file: function.file,
                region: step.region(),
                label,
            });
            previous = step;
        }
        diagnostic.note(format!("the path is {}", names.join(" → ")))
    }
}
