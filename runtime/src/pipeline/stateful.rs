//! Adds an aggregate or a join to a pipeline.

use super::Pipeline;
use crate::flow::Inlet;
use crate::node::{
    AggregateArgument, Body, Bound, Fits, Folding, HasLetterSink, IsAggregate, IsJoin, IsKey,
    JoinArgument, Joining, OwnsItsData, Pass,
};
use crate::state::{self, Fold, Match, Side};

#[diagnostic::on_unimplemented(
    message = "the right side of a join is a pipeline",
    label = "this is not a `Pipeline`",
    note = "write `Pipeline::new(source)`, or `Pipeline::iter(items)`"
)]
pub trait RightSide<R>: Into<Pipeline<R>> {}

#[diagnostic::do_not_recommend]
impl<R> RightSide<R> for Pipeline<R> {}

impl<T: Send + 'static> Pipeline<T> {
    /// Folds the items of each key with an [`#[aggregate]`](macro@crate::aggregate) function, and
    /// yields the key with its accumulator when its window closes.
    pub fn aggregate<Key, Acc, N, K, B, How, OwnedKey>(
        mut self,
        key: impl FnMut(&T) -> Key + Send + 'static, // The key comes first: `|it| it.shop.clone()`.
        aggregate: N,
    ) -> Pipeline<(Key, Acc)>
    where
        Key: IsKey + Send + 'static,
        Key: OwnsItsData<OwnedKey>, // Write `it.shop.clone()` or `it.id`, with no `&`.
        Acc: Default + Send + 'static,
        N: AggregateArgument<Kind = K>,
        K: IsAggregate<Body<N::Body> = B>,
        B: Body<K, Pass = Folding<How, Acc>, Output = ()>,
        How: Pass<B::Item>,
        T: Fits<B::Item, How>,
        N::Letters: HasLetterSink<T>,
    {
        let tail = K::confirm(aggregate.into()).wire(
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
    pub fn join<R, Key, N, K, B, Right, How, OwnedKey>(
        self,
        right: impl RightSide<R>,
        left_key: impl FnMut(&T) -> Key + Send + 'static, // As in `|order| order.user`.
        right_key: impl FnMut(&R) -> Key + Send + 'static, // As in `|user| user.id`.
        join: N,
    ) -> Pipeline<B::Output>
    where
        Key: IsKey + Send + 'static,
        Key: OwnsItsData<OwnedKey>, // Write `it.shop.clone()` or `it.id`, with no `&`.
        N: JoinArgument<Kind = K>,
        K: IsJoin<Body<N::Body> = B>,
        B: Body<K, Pass = Joining<Right, How>>,
        How: Pass<B::Item> + Pass<Right>,
        Right: ?Sized + 'static,
        T: Fits<B::Item, How>,
        R: Fits<Right, How>, // For a left join, the function takes `Option<&R>`.
        N::Letters: HasLetterSink<T>,
    {
        let right = right.into();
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
        let tail = K::confirm(join.into()).wire(
            &mut plan,
            |worker: Bound<K, B, Match<T, R>>, delivery, _| {
                state::join(worker, (left_side, right_side), delivery)
            },
        );
        Pipeline { plan, tail }
    }
}
