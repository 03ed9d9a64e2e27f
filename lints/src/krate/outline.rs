//! What a plan needs to know about a node besides its attribute.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::ForeignRetry;
use crate::analysis::{Analysis, FunctionId, Subject, Tracer};
use crate::body::{Site, Style};
use crate::patterns::retry::foreign_retry;
use steadline_syntax::options::Spec;
use steadline_syntax::{Kind, Node, Related};

/// An annotated function in its crate.
pub struct Outline {
    /// The function, with an empty body. Simple constants in its options are evaluated.
    pub node: Node,
    /// Which of the crate's files it is in.
    pub file: usize,
    /// The edges that it calls, directly or through helpers, as positions in the same list.
    pub edges: Vec<usize>,
    /// Retries of its own that the body makes.
    pub foreign_retry: Option<ForeignRetry>,
    /// Calls that change its options at run time. Each label is an option's name, or `defaults`.
    pub overrides: Vec<Related>,
}

pub(crate) fn of(analysis: &Analysis<'_>) -> Vec<Outline> {
    let positions: HashMap<_, _> = analysis
        .nodes()
        .zip(0..)
        .map(|(subject, position)| (subject.id, position))
        .collect();
    let retries = Tracer::new(analysis, foreign_retry).only(Site::runs_inline);
    let mut overrides = overrides(analysis);
    let outline = |subject| Outline {
        foreign_retry: retries.in_node(subject).next().map(|trace| trace.what),
        edges: edges(analysis, subject)
            .iter()
            .filter_map(|edge| positions.get(edge).copied())
            .collect(),
        overrides: overrides.remove(&subject.id).unwrap_or_default(),
        node: subject.node.clone(),
        file: subject.body.function.file,
    };
    analysis.nodes().map(outline).collect()
}

fn edges(analysis: &Analysis<'_>, subject: Subject<'_>) -> BTreeSet<FunctionId> {
    let (mut edges, mut seen, mut unread) = (BTreeSet::new(), HashSet::new(), vec![subject.id]);
    while let Some(id) = unread.pop() {
        for site in analysis.body(id).sites() {
            unread.extend(site.helper().filter(|helper| seen.insert(*helper)));
            edges.extend(
                site.node()
                    .filter(|(_, node)| node.kind == Kind::Edge)
                    .map(|(id, _)| id),
            );
        }
    }
    edges
}

fn overrides(analysis: &Analysis<'_>) -> HashMap<FunctionId, Vec<Related>> {
    let mut overrides: HashMap<_, Vec<_>> = HashMap::new();
    for body in (0..analysis.index.functions.len()).map(|id| analysis.body(id)) {
        let defaults: Vec<_> = body
            .sites()
            .filter(|site| site.calls_as(Style::Method, &["defaults"]))
            .collect();
        for site in body.sites() {
            let origins = std::iter::successors(Some(site), |site| site.source()?.chain().last());
            let Some((id, node)) = origins
                .last()
                .and_then(Site::node)
                .filter(|(_, node)| node.kind != Kind::Edge)
            else {
                continue;
            };
            let setters = site
                .consumers()
                .filter(|next| Spec::of(node.kind).any(|spec| next.calls(&[spec.name])));
            let defaults = defaults
                .iter()
                .copied()
                .filter(|_| site.node().is_some() && node.kind == Kind::Transform);
            overrides
                .entry(id)
                .or_default()
                .extend(setters.chain(defaults).filter_map(|setter| {
                    Some(Related {
                        file: body.function.file,
                        region: setter.region(),
                        label: setter.call()?.name().to_owned(),
                    })
                }));
        }
    }
    overrides
}
