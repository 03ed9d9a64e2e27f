//! A policy that always gives the same answers, and notes what it was asked.

use std::time::Duration;

use steadline::{
    ItemDecision, ItemFailure, NodeDecision, NodeFailure, Policy, RestartDecision, RestartFailure,
    Verdict,
};
use tokio::time::sleep;

use super::Log;

/// Where an answer is `None`, it gives the default.
#[derive(Clone, Default)]
pub(crate) struct Answers {
    pub(crate) item: Option<ItemDecision>,
    pub(crate) restart: Option<RestartDecision>,
    pub(crate) node: Option<NodeDecision>,
    /// How long each answer takes.
    pub(crate) thinks: Duration,
    /// The layer, the verdict, the attempt and `can_retry`.
    pub(crate) asked: Log<(&'static str, Verdict, u32, bool)>,
}

impl Answers {
    pub(crate) fn item(decision: ItemDecision) -> Self {
        Self {
            item: Some(decision),
            ..Self::default()
        }
    }

    pub(crate) fn restart(decision: RestartDecision) -> Self {
        Self {
            restart: Some(decision),
            ..Self::default()
        }
    }

    pub(crate) fn node(decision: NodeDecision) -> Self {
        Self {
            node: Some(decision),
            ..Self::default()
        }
    }

    /// Repeats everything, at every layer.
    pub(crate) fn stubborn() -> Self {
        Self {
            restart: Some(RestartDecision::Restart),
            node: Some(NodeDecision::Retry),
            ..Self::item(ItemDecision::Retry)
        }
    }

    async fn think(&self, layer: &'static str, verdict: Verdict, attempt: u32, can_retry: bool) {
        self.asked.push((layer, verdict, attempt, can_retry));
        if !self.thinks.is_zero() {
            sleep(self.thinks).await;
        }
    }
}

impl Policy for Answers {
    async fn decide_item(&self, it: &ItemFailure) -> ItemDecision {
        self.think("item", it.verdict(), it.attempt(), it.can_retry())
            .await;
        self.item.unwrap_or(it.default_decision())
    }

    async fn decide_restart(&self, it: &RestartFailure) -> RestartDecision {
        self.think("restart", it.verdict(), it.attempt(), it.can_retry())
            .await;
        self.restart.unwrap_or(it.default_decision())
    }

    async fn decide_node(&self, it: &NodeFailure) -> NodeDecision {
        let layer = if it.input_consumed() {
            "node, too late"
        } else {
            "node"
        };
        self.think(layer, it.verdict(), it.attempt(), it.can_retry())
            .await;
        self.node.unwrap_or(it.default_decision())
    }
}
