//! A pipeline whose last node is not a sink.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Job, Pipeline};
use crate::failure::Failure;
use crate::node::{Node, Sink};
use crate::run::{BoxFuture, Context, Report, RunError};

/// Nothing implements it. It turns "no method named `run`" into advice.
#[diagnostic::on_unimplemented(
    message = "this pipeline cannot run yet, because its `{Self}` items have nowhere to go",
    label = "it has no end",
    note = "write them with `.to(sink)`, or drop them with `.discard()`, and then run that",
    note = "to get them back, write `.collect()` or `.into_stream()` in place of running it"
)]
pub trait HasAnEnd {}

impl<T: Send + 'static> Pipeline<T> {
    /// Ends the pipeline by dropping each item, which settles it. This is for a job whose last
    /// transform does the work, and needs a layer that a sink cannot have.
    pub fn discard(self) -> Job
    where
        T: Sync,
    {
        self.to(Node::sink("discard", Discard::<T>(PhantomData)))
    }

    #[doc(hidden)]
    pub fn run(self) -> BoxFuture<Result<Report, RunError>>
    where
        T: HasAnEnd,
    {
        unreachable!("no item has an end")
    }

    #[doc(hidden)]
    pub fn run_until(self, _: impl Future, _: Duration) -> BoxFuture<Result<Report, RunError>>
    where
        T: HasAnEnd,
    {
        unreachable!("no item has an end")
    }
}

struct Discard<T>(PhantomData<fn(T)>);

impl<T: Sync + 'static> Sink for Discard<T> {
    type Item = T;

    async fn write(&mut self, _: &T, _: &Context) -> Result<(), Failure> {
        Ok(())
    }
}
