//! Follows calls from a node into the crate's helpers.
//!
//! The search runs backwards, once, from each helper that does the thing to its callers. So it is
//! linear in the size of the crate, ends on recursion, and finds the shortest path.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::iter::successors;

use super::{Analysis, FunctionId, Subject};
use crate::body::{Body, Site};
use steadline_syntax::{Diagnostic, Related};

/// A longer path is shown with its middle left out.
const MAX_SHOWN: usize = 6;

/// Finds what `detect` finds, in a node or in anything that it calls.
pub(crate) struct Tracer<'a, T, F> {
    detect: F,
    routes: HashMap<FunctionId, Route<'a, T>>,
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

impl<'a, T: Clone, F: Fn(Site<'a>) -> Option<T>> Tracer<'a, T, F> {
    pub(crate) fn new(analysis: &'a Analysis<'_>, detect: F) -> Self {
        let mut callers: HashMap<FunctionId, Vec<(Option<FunctionId>, Site<'a>)>> = HashMap::new();
        let mut unread: VecDeque<_> = analysis
            .nodes()
            .map(|subject| (None, subject.body))
            .collect();
        let (mut routes, mut reached) = (HashMap::new(), VecDeque::new());
        while let Some((id, body)) = unread.pop_front() {
            for (helper, site) in inline(body).filter_map(|site| Some((site.helper()?, site))) {
                let calls = callers.entry(helper).or_insert_with(|| {
                    unread.push_back((Some(helper), analysis.body(helper)));
                    Vec::new()
                });
                calls.push((id, site));
            }
            if let Some(id) = id
                && let Some((origin, what)) =
                    inline(body).find_map(|site| Some((site, detect(site)?)))
            {
                routes.insert(
                    id,
                    Route {
                        next: None,
                        origin,
                        what,
                    },
                );
                reached.push_back(id);
            }
        }
        while let Some(helper) = reached.pop_front() {
            let (origin, what) = (routes[&helper].origin, routes[&helper].what.clone());
            for &(caller, site) in &callers[&helper] {
                if let Some(Entry::Vacant(route)) = caller.map(|caller| routes.entry(caller)) {
                    reached.push_back(*route.key());
                    route.insert(Route {
                        next: Some(site),
                        origin,
                        what: what.clone(),
                    });
                }
            }
        }
        Self { detect, routes }
    }

    pub(crate) fn in_node(&self, subject: Subject<'a>) -> impl Iterator<Item = Trace<'a, T>> {
        inline(subject.body).filter_map(|site| self.at(site))
    }

    pub(crate) fn at(&self, site: Site<'a>) -> Option<Trace<'a, T>> {
        if let Some(what) = (self.detect)(site) {
            return Some(Trace {
                site,
                what,
                path: Vec::new(),
            });
        }
        let route = |site: &Site<'a>| self.routes.get(&site.helper()?);
        let first = route(&site)?;
        let steps = successors(first.next, |step| route(step)?.next);
        let path = steps.take(MAX_SHOWN - 1).chain([first.origin]).collect();
        Some(Trace {
            site,
            what: first.what.clone(),
            path,
        })
    }
}

impl<T> Trace<'_, T> {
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

fn inline<'a>(body: &'a Body<'a>) -> impl Iterator<Item = Site<'a>> {
    body.sites().filter(|site| site.runs_inline())
}
