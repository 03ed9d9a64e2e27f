//! The sources behind `Pipeline::iter` and `Pipeline::stream`.

use std::pin::Pin;

use futures_core::Stream;

use crate::failure::Failure;
use crate::node::{Node, Source, SourceNode};
use crate::source::Output;

pub(super) fn node<S: Source>(name: &'static str, source: S) -> SourceNode<S> {
    let mut node = Node::source(name, source);
    node.settings.lacks_positions = true;
    node
}

pub(super) struct Iter<I>(pub(super) I);

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for Iter<I> {
    type Item = I::Item;
    type Raw = ();

    async fn read(&mut self, out: &mut Output<I::Item, ()>) -> Result<(), Failure> {
        Ok(out.drain_iter(&mut self.0).await?)
    }
}

pub(super) struct Streamed<S>(pub(super) Pin<Box<S>>);

impl<S: Stream<Item: Send + 'static> + Send + 'static> Source for Streamed<S> {
    type Item = S::Item;
    type Raw = ();

    async fn read(&mut self, out: &mut Output<S::Item, ()>) -> Result<(), Failure> {
        Ok(out.drain_stream(self.0.as_mut()).await?)
    }
}
