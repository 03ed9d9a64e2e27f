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

pub(crate) use self::index::{Definition, FunctionId, Index, TypeDefinition};
pub(crate) use self::subject::Subject;
pub(crate) use self::trace::Tracer;
use crate::body::Body;

pub(crate) struct Analysis<'a> {
    pub(crate) index: &'a Index<'a>,
    /// Most of a crate is never called by a node, so a body is read only when it is asked for.
    bodies: Vec<OnceCell<Body<'a>>>,
}

impl<'a> Analysis<'a> {
    pub(crate) fn new(index: &'a Index<'a>) -> Self {
        Self {
            index,
            bodies: index.functions.iter().map(|_| OnceCell::new()).collect(),
        }
    }

    pub(crate) fn body(&self, id: FunctionId) -> &Body<'a> {
        self.bodies[id].get_or_init(|| Body::new(self.index, &self.index.functions[id]))
    }

    /// The annotated functions, edges included.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Subject<'_>> {
        let functions = self.index.functions.iter().enumerate();
        functions.filter_map(|(id, function)| {
            Some(Subject {
                id,
                node: function.node.as_deref()?,
                body: self.body(id),
            })
        })
    }
}
