//! The bound of [`Pipeline::then`], which makes a node of another kind one error.

use super::Pipeline;
use crate::node::{Body, Fits, HasLetterSink, Node, kind};

#[diagnostic::on_unimplemented(
    message = "`.then` takes a transform",
    label = "this is not a `#[transform]`",
    note = "a source goes in `Pipeline::new(..)`, a sink in `.to(..)`, and the others in `.aggregate(key, ..)` or `.join(..)`"
)]
pub trait IsTransform<T>: Sized {
    /// `T` again. For another kind it is unknown, so bounds on it add no errors of their own.
    type Unit;
    /// `Output` again, for the same reason.
    type Yields<Output>;

    fn follow<B, L>(
        pipeline: Pipeline<T>,
        transform: Node<Self, B, L>,
    ) -> Pipeline<Self::Yields<B::Output>>
    where
        B: Body<Self>,
        Self::Unit: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>;
}

#[diagnostic::do_not_recommend]
impl<T> IsTransform<T> for kind::Transform {
    type Unit = T;
    type Yields<Output> = Output;

    fn follow<B, L>(pipeline: Pipeline<T>, transform: Node<Self, B, L>) -> Pipeline<B::Output>
    where
        B: Body<Self>,
        T: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let Pipeline { mut plan, tail } = pipeline;
        let tail = transform.wire_transform(tail, &mut plan);
        Pipeline { plan, tail }
    }
}
