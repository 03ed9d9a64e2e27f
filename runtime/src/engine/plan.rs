//! A pipeline that has been built and not yet started.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::env::Counters;
use super::task::Closer;
use super::{BoxFuture, Env};
use crate::event::Event;
use crate::options::{Defaults, Settings};

pub(crate) type Observer = Arc<dyn Fn(&str, &Event<'_>) + Send + Sync>;

type Start = Box<dyn FnOnce(Arc<Env>) -> BoxFuture<Option<Closer>> + Send>;

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) nodes: Vec<NodePlan>,
    pub(crate) defaults: Defaults,
    pub(crate) seed: Option<u64>,
    pub(crate) observer: Option<Observer>,
}

pub(crate) struct NodePlan {
    pub(crate) settings: Settings,
    pub(super) counters: Arc<Counters>,
    /// The counts of its dead-letter sink. A letter counts only once that has written it.
    pub(super) letters: Option<Arc<Counters>>,
    pub(super) start: Start,
}

impl NodePlan {
    pub(crate) fn new<F>(
        settings: Settings,
        start: impl FnOnce(Arc<Env>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Closer>> + Send + 'static,
    {
        Self {
            settings,
            counters: Arc::default(),
            letters: None,
            start: Box::new(|env| Box::pin(start(env))),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

impl Plan {
    /// Adds `node`, and after it the nodes of its dead-letter sink, if any.
    pub(crate) fn add(&mut self, mut node: NodePlan, letters: Vec<NodePlan>) {
        node.letters = letters.first().map(|sink| sink.counters.clone());
        node.settings.dead_letters = node.letters.is_some();
        self.nodes.push(node);
        self.nodes.extend(letters);
    }

    /// A name for each node. Keys derive from them, so no two may be the same.
    pub(super) fn names(&self) -> Vec<Arc<str>> {
        let mut taken = HashSet::new();
        let unique = |node: &NodePlan| {
            let wanted = &node.settings.name;
            let mut name = Arc::<str>::from(&**wanted);
            let mut number = 1;
            while !taken.insert(name.clone()) {
                number += 1;
                name = format!("{wanted}#{number}").into();
            }
            name
        };
        self.nodes.iter().map(unique).collect()
    }
}
