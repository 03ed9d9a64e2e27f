//! A pipeline whose last node is not a sink.

use std::marker::PhantomData;

use super::{Job, Pipeline};
use crate::failure::Failure;
use crate::node::{Node, Sink};
use crate::run::Context;

/// Holds once for most items. For a future or a `Result` it holds twice, so that `Check` cannot be
/// inferred, which is the only way to refuse a type for what it is.
pub trait Finished<Check> {}

impl<T> Finished<()> for T {}
impl<T: Future> Finished<NothingAwaitsThisFuture> for T {}
impl<T, E> Finished<NothingHandlesThisError> for Result<T, E> {}

pub struct NothingAwaitsThisFuture;
pub struct NothingHandlesThisError;

impl<T: Send + 'static> Pipeline<T> {
    /// Ends the pipeline by dropping each item, which settles it. This is for a job whose last
    /// transform does the work, and needs a layer that a sink cannot have.
    ///
    /// It does not compile for items that are futures or `Result`s, whose work or errors it would
    /// lose.
    pub fn discard<NotAFutureOrResult>(self) -> Job
    where
        T: Sync,
        T: Finished<NotAFutureOrResult>, // Do that work in a `#[transform]`, not in `.map`.
    {
        self.to(Node::sink("discard", Discard::<T>(PhantomData)).at_least_once())
    }
}

struct Discard<T>(PhantomData<fn(T)>);

impl<T: Sync + 'static> Sink for Discard<T> {
    type Item = T;

    async fn write(&mut self, _: &T, _: &Context) -> Result<(), Failure> {
        Ok(())
    }
}
