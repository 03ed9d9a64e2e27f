//! Aggregates and joins: how their arguments are passed, their own options, and their wiring.

use std::hash::Hash;
use std::marker::PhantomData;
use std::time::Duration;

use super::body::{Body, Bound, Fits, Lent, Pass};
use super::wiring::LetterLink;
use super::{HasLetterSink, Node, kind};
use crate::engine::{self, Fold, Match, NodePlan, Plan, Receiver, Side, drive, link};

/// The function takes its item as `How` says, and an accumulator.
pub struct Folding<How, Acc>(PhantomData<(How, Acc)>);

impl<Item: ?Sized, How: Pass<Item>, Acc: Send + 'static> Pass<Item> for Folding<How, Acc> {
    type Arg<'a> = (How::Arg<'a>, &'a mut Acc);
}

#[diagnostic::do_not_recommend]
impl<T, Item, How, Acc> Fits<Item, Folding<How, Acc>> for Fold<T, Acc>
where
    T: Fits<Item, How>,
    Item: ?Sized,
    How: Pass<Item>,
    Acc: Send + 'static,
{
    #[inline]
    fn pass(held: &mut Option<Self>) -> (How::Arg<'_>, &mut Acc) {
        let fold = held.as_mut().expect("a call has its item");
        (T::pass(&mut fold.item), &mut fold.accumulators[fold.group])
    }
}

/// The function borrows a left item and a `Right`, which only a left join can be without.
pub struct Joining<Right: ?Sized>(PhantomData<Right>);

impl<Left: ?Sized + Sync + 'static, Right: ?Sized + Sync + 'static> Pass<Left> for Joining<Right> {
    type Arg<'a> = (&'a Left, Option<&'a Right>);
}

#[diagnostic::do_not_recommend]
impl<L, R, Left, Right> Fits<Left, Joining<Right>> for Match<L, R>
where
    L: Fits<Left, Lent>,
    R: Fits<Right, Lent>,
    Left: ?Sized + Sync + 'static,
    Right: ?Sized + Sync + 'static,
{
    #[inline]
    fn pass(held: &mut Option<Self>) -> (&Left, Option<&Right>) {
        let Match {
            left,
            rights,
            right,
        } = held.as_mut().expect("a call has its item");
        (
            L::pass(left),
            right.map(|row| R::pass(&mut rights[row.get()])),
        )
    }
}

#[diagnostic::on_unimplemented(
    message = "an aggregate is needed here",
    label = "this is not an `#[aggregate]`"
)]
pub trait IsAggregate: 'static {}

#[diagnostic::do_not_recommend]
impl IsAggregate for kind::Aggregate {}

#[diagnostic::on_unimplemented(
    message = "a join is needed here",
    label = "this is not a `#[join]`"
)]
pub trait IsJoin: 'static {}

#[diagnostic::do_not_recommend]
impl IsJoin for kind::Join {}

#[diagnostic::on_unimplemented(
    message = "`max_state` is allowed only on an aggregate or a join",
    label = "this node holds no state by key"
)]
pub trait HoldsState {}

#[diagnostic::do_not_recommend]
impl HoldsState for kind::Aggregate {}
#[diagnostic::do_not_recommend]
impl HoldsState for kind::Join {}

impl<K, B, L> Node<K, B, L> {
    /// Closes a key's window after this many of its items.
    pub fn count(self, items: usize) -> Self
    where
        K: IsAggregate,
    {
        self.set(|it| it.count = Some(items))
    }

    /// Closes every key's window each time that this much time has passed.
    pub fn period(self, period: Duration) -> Self
    where
        K: IsAggregate,
    {
        self.set(|it| it.period = Some(period))
    }

    /// The most keys and items that the node may hold before it fails.
    pub fn max_state(self, limit: usize) -> Self
    where
        K: HoldsState,
    {
        self.set(|it| it.max_state = limit)
    }
}

impl<K: 'static, B: Body<K>, L> Node<K, B, L> {
    pub(crate) fn wire_aggregate<T, Key, Acc>(
        self,
        input: Receiver<T>,
        key: impl FnMut(&T) -> Key + Send + 'static,
        plan: &mut Plan,
    ) -> Receiver<(Key, Acc)>
    where
        T: Send + 'static,
        Key: Hash + Eq + Send + 'static,
        Acc: Default + Send + 'static,
        Fold<T, Acc>: Fits<B::Item, B::Pass>,
        B: Body<K, Output = ()>,
        L: HasLetterSink<T>,
    {
        let (output, receiver) = link();
        let LetterLink { nodes, sender } = self.letters.into_link();
        let worker = Bound::<K, B, _>::new(self.body);
        let start = |env| {
            drive(
                engine::aggregate(worker, key, (input, output), sender, &env),
                env,
            )
        };
        plan.add(NodePlan::new(self.settings, start), nodes);
        receiver
    }

    pub(crate) fn wire_join<T, R, Key>(
        self,
        left: Side<T, impl FnMut(&T) -> Key + Send + 'static>,
        right: Side<R, impl FnMut(&R) -> Key + Send + 'static>,
        plan: &mut Plan,
    ) -> Receiver<B::Output>
    where
        T: Send + 'static,
        R: Send + 'static,
        Key: Hash + Eq + Send + 'static,
        Match<T, R>: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let (output, receiver) = link();
        let LetterLink { nodes, sender } = self.letters.into_link();
        let worker = Bound::<K, B, _>::new(self.body);
        let start = |env| {
            drive(
                engine::join(worker, (left, right), output, sender, &env),
                env,
            )
        };
        plan.add(NodePlan::new(self.settings, start), nodes);
        receiver
    }
}
