//! Aggregates and joins: how their arguments are passed, and their own options.

use std::marker::PhantomData;
use std::time::Duration;

use super::body::{Borrowed, Fits, Pass};
use super::bounds::IsAggregate;
use super::{Node, kind};
use crate::state::{Fold, Match};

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

    fn view(&self) -> &Item {
        self.item.as_ref().expect("a call has its item").view()
    }
}

/// The function borrows a left item and a `Right`, which only a left join can be without.
///
/// `How` is a parameter so that the items' types are inferred from the function, and one that does
/// not fit is reported as for any other node.
pub struct Joining<Right: ?Sized, How = Borrowed>(PhantomData<(How, Right)>);

impl<Left: ?Sized, Right: ?Sized + 'static, How> Pass<Left> for Joining<Right, How>
where
    How: Pass<Left> + Pass<Right>,
{
    type Arg<'a> = (
        <How as Pass<Left>>::Arg<'a>,
        Option<<How as Pass<Right>>::Arg<'a>>,
    );
}

#[diagnostic::do_not_recommend]
impl<L, R, Left, Right, How> Fits<Left, Joining<Right, How>> for Match<L, R>
where
    L: Fits<Left, How>,
    R: Fits<Right, How>,
    Left: ?Sized,
    Right: ?Sized + 'static,
    How: Pass<Left> + Pass<Right>,
{
    #[inline]
    fn pass(held: &mut Option<Self>) -> <Joining<Right, How> as Pass<Left>>::Arg<'_> {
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

    fn view(&self) -> &Left {
        self.left.as_ref().expect("a call has its item").view()
    }
}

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
