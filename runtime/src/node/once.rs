//! The options that say what a crash may make a node do again.

use super::Node;
use super::bounds::TakesItems;

impl<K, B, L> Node<K, B, L> {
    /// Accepts that a crash can have one of the node's writes made twice. Nothing is refused for
    /// that reason then, and the journal keeps no intent.
    pub fn at_least_once(self) -> Self {
        self.set(|it| it.at_least_once = true)
    }

    /// Whether a call that may have taken effect can be made again; `true` unless set. If not, the
    /// journal guards each call.
    pub fn idempotent(self, idempotent: bool) -> Self
    where
        K: TakesItems,
    {
        self.set(|it| it.idempotent = idempotent)
    }
}
