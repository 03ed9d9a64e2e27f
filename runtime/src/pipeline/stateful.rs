//! Adds an aggregate or a join to a pipeline.

use std::hash::Hash;

use super::Pipeline;
use crate::flow::Inlet;
use crate::node::{
    Body, Borrowed, Bound, Fits, Folding, HasLetterSink, IsAggregate, IsJoin, Joining, Node, Pass,
};
use crate::state::{self, Fold, Match, Side};

impl<T: Send + 'static> Pipeline<T> {
    /// Folds the items of each key with an [`#[aggregate]`](macro@crate::aggregate) function, and
    /// yields the key with its accumulator when its window closes.
    pub fn aggregate<Key, Acc, K, B, L, How>(
        mut self,
        key: impl FnMut(&T) -> Key + Send + 'static,
        aggregate: Node<K, B, L>,
    ) -> Pipeline<(Key, Acc)>
    where
        Key: Hash + Eq + Send + 'static,
        Acc: Default + Send + 'static,
        K: IsAggregate,
        B: Body<K, Pass = Folding<How, Acc>, Output = ()>,
        How: Pass<B::Item>,
        T: Fits<B::Item, How>,
        L: HasLetterSink<T>,
    {
        let tail = aggregate.wire(
            &mut self.plan,
            |worker: Bound<K, B, Fold<T, Acc>>, delivery, env| {
                state::aggregate(worker, key, Inlet::new(self.tail, env), delivery)
            },
        );
        let plan = self.plan;
        Pipeline { plan, tail }
    }

    /// Calls a [`#[join]`](macro@crate::join) function for each item of this pipeline and each item
    /// of `right` that has the same key.
    ///
    /// All of `right` is read and held first, so it should be the smaller side. The results follow
    /// the order of this pipeline.
    pub fn join<R, Key, K, B, L, Right>(
        self,
        right: Pipeline<R>,
        left_key: impl FnMut(&T) -> Key + Send + 'static,
        right_key: impl FnMut(&R) -> Key + Send + 'static,
        join: Node<K, B, L>,
    ) -> Pipeline<B::Output>
    where
        Key: Hash + Eq + Send + 'static,
        K: IsJoin,
        B: Body<K, Item: Sync, Pass = Joining<Right>>,
        Right: ?Sized + Sync + 'static,
        T: Fits<B::Item, Borrowed>,
        R: Fits<Right, Borrowed>,
        L: HasLetterSink<T>,
    {
        let left_side = Side {
            forked: self.plan.has_fork(),
            input: self.tail,
            key: left_key,
        };
        let right_side = Side {
            forked: right.plan.has_fork(),
            input: right.tail,
            key: right_key,
        };
        let mut plan = self.plan.and(right.plan);
        let tail = join.wire(
            &mut plan,
            |worker: Bound<K, B, Match<T, R>>, delivery, _| {
                state::join(worker, (left_side, right_side), delivery)
            },
        );
        Pipeline { plan, tail }
    }
}
