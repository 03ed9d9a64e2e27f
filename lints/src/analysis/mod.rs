//! What a rule can see: the annotated functions, and whatever is known of the crate around them.
//!
//! A macro knows nothing beyond its own function. It gets the same types with less in them, so a
//! rule is written once and simply finds more when the command runs it.

mod collect;
mod index;
mod names;
mod subject;
mod trace;

use std::cell::OnceCell;
use std::collections::HashSet;

pub(crate) use self::index::{Definition, FunctionId, Index, TypeDefinition};
pub(crate) use self::subject::Subject;
use self::trace::CallGraph;
pub(crate) use self::trace::Tracer;
use crate::body::{Body, Site};

pub(crate) struct Analysis<'a> {
    pub(crate) index: &'a Index<'a>,
    /// Most of a crate is never called by a node, so a body is read only when it is asked for.
    bodies: Vec<OnceCell<Body<'a>>>,
    nodes: Vec<FunctionId>,
    /// The async functions that an audit looks at. There are none in a check.
    audited: Vec<FunctionId>,
    calls: OnceCell<CallGraph>,
    classified: OnceCell<HashSet<String>>,
}

impl<'a> Analysis<'a> {
    /// An analysis of the crate's nodes and edges.
    pub(crate) fn new(index: &'a Index<'a>) -> Self {
        let nodes = index.own().filter(|&id| index.functions[id].node.is_some());
        Self {
            index,
            bodies: index.functions.iter().map(|_| OnceCell::new()).collect(),
            nodes: nodes.collect(),
            audited: Vec::new(),
            calls: OnceCell::new(),
            classified: OnceCell::new(),
        }
    }

    /// An analysis of every async function in the crate but its tests.
    pub(crate) fn audit(index: &'a Index<'a>) -> Self {
        let is_audited = |it: &Definition<'_>| it.sig.asyncness.is_some() && !it.is_test;
        Self {
            nodes: Vec::new(),
            audited: index
                .own()
                .filter(|&id| is_audited(&index.functions[id]))
                .collect(),
            ..Self::new(index)
        }
    }

    pub(crate) fn body(&self, id: FunctionId) -> &Body<'a> {
        self.bodies[id].get_or_init(|| Body::new(self.index, &self.index.functions[id]))
    }

    /// The annotated functions, edges included.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Subject<'_>> {
        self.nodes.iter().filter_map(|&id| self.subject(id))
    }

    pub(crate) fn audited(&self) -> impl Iterator<Item = &Body<'a>> {
        self.audited.iter().map(|&id| self.body(id))
    }

    /// The steps of every function that is neither a node nor a test. A macro sees none.
    pub(crate) fn steps_outside_nodes(&self) -> impl Iterator<Item = Site<'_>> {
        let functions = self.index.functions.iter().enumerate();
        let plain = functions
            .filter(|(_, it)| self.index.is_whole_crate && it.node.is_none() && !it.is_test);
        plain.flat_map(|(id, _)| self.body(id).steps())
    }

    pub(crate) fn subject(&self, id: FunctionId) -> Option<Subject<'_>> {
        let node = self.index.functions[id].node.as_deref()?;
        Some(Subject {
            id,
            node,
            body: self.body(id),
        })
    }

    /// The inputs of an expression, and the bodies of the helpers among them.
    pub(crate) fn deep_inputs<'s>(&'s self, site: Site<'s>) -> Vec<Site<'s>> {
        let (mut inputs, mut seen, mut next) = (site.inputs(), HashSet::new(), 0);
        while let Some(&input) = inputs.get(next) {
            if let Some(helper) = input.helper().filter(|helper| seen.insert(*helper)) {
                inputs.extend(self.body(helper).sites());
            }
            next += 1;
        }
        inputs
    }

    /// Finds the calls that reach a disk or another system, as far as they can be followed.
    pub(crate) fn io<'s>(&'s self) -> Tracer<'s, 'a, ()> {
        Tracer::new(self, |site| {
            let is_own = site.operand().is_some_and(|call| call.helper().is_some());
            (site.does_io() && !is_own).then_some(())
        })
    }

    /// Whether it gives an error a verdict: with a mark, or by building a type that has one.
    pub(crate) fn gives_verdict(&self, site: Site<'_>) -> bool {
        let names_judge = |part: Site<'_>| {
            let path = match part.expr() {
                syn::Expr::Path(name) => &name.path,
                syn::Expr::Struct(literal) => &literal.path,
                _ => return false,
            };
            let path = self.index.resolve(site.body.function.scope, path);
            let owner = path.rsplit_once("::").map_or("", |(owner, _)| owner);
            owner.ends_with("Verdict") || self.is_classified(owner) || self.is_classified(&path)
        };
        site.is_mark()
            || site
                .children()
                .filter(|it| it.variable().is_none())
                .any(names_judge)
    }

    /// Whether this type of the crate's own derives or implements `Classify`.
    pub(crate) fn is_classified(&self, ty: &str) -> bool {
        self.classified
            .get_or_init(|| self.index.classified_types())
            .contains(ty)
    }
}
