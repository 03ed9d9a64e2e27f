//! The bound of [`Pipeline::then`], which makes a node of another kind one error.

use super::Pipeline;
use crate::node::{Body, Fits, HasLetterSink, Letters, NeedsLetters, NoLetters, Node, kind};

#[diagnostic::on_unimplemented(
    message = "`.then` takes a transform",
    label = "this is not a `#[transform]`",
    note = "a source goes in `Pipeline::new(..)`, a sink in `.to(..)`, and the others in `.aggregate(key, ..)` or `.join(..)`"
)]
pub trait IsTransform: 'static {
    /// The kind again. For another it is unknown, so bounds on it add no errors of their own.
    type Kind;
}

#[diagnostic::do_not_recommend]
impl IsTransform for kind::Transform {
    type Kind = Self;
}

#[diagnostic::do_not_recommend]
impl IsTransform for kind::BatchTransform {
    type Kind = Self;
}

pub trait Takes<T, Output> {
    /// What one call is given.
    type Unit;
    /// What comes of one item.
    type Yields;

    fn follow<K: 'static, B, L>(
        pipeline: Pipeline<T>,
        transform: Node<K, B, L>,
    ) -> Pipeline<Self::Yields>
    where
        B: Body<K, Output = Output>,
        Self::Unit: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>;
}

#[diagnostic::do_not_recommend]
impl<T, U> Takes<T, U> for kind::Transform {
    type Unit = T;
    type Yields = U;

    fn follow<K: 'static, B, L>(pipeline: Pipeline<T>, transform: Node<K, B, L>) -> Pipeline<U>
    where
        B: Body<K, Output = U>,
        T: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let Pipeline { mut plan, tail } = pipeline;
        let tail = transform.wire_transform(tail, &mut plan);
        Pipeline { plan, tail }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static, U: Send + 'static> Takes<T, Vec<U>> for kind::BatchTransform {
    type Unit = Vec<T>;
    type Yields = U;

    fn follow<K: 'static, B, L>(pipeline: Pipeline<T>, transform: Node<K, B, L>) -> Pipeline<U>
    where
        B: Body<K, Output = Vec<U>>,
        Vec<T>: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let Pipeline { mut plan, tail } = pipeline;
        let tail = transform.wire_batch_transform(tail, &mut plan);
        Pipeline { plan, tail }
    }
}

/// `U` is `Yields`, unless the node lacks its dead-letter sink. It is then unknown, so that a
/// `.dead_letters(..)` outside the parentheses is no second error.
pub trait PassesOn<Yields, U> {
    fn same(pipeline: Pipeline<Yields>) -> Pipeline<U>;
}

impl<U> PassesOn<U, U> for NoLetters {
    fn same(pipeline: Pipeline<U>) -> Pipeline<U> {
        pipeline
    }
}

impl<T, U> PassesOn<U, U> for Letters<T> {
    fn same(pipeline: Pipeline<U>) -> Pipeline<U> {
        pipeline
    }
}

impl<Yields, U> PassesOn<Yields, U> for NeedsLetters {
    fn same(_: Pipeline<Yields>) -> Pipeline<U> {
        unreachable!("a node that lacks its dead-letter sink does not compile")
    }
}
