//! Runs one node by itself, for a unit test.

use super::Pipeline;
use crate::node::{BatchSinkNode, BatchTransformNode, Body, Fits, SinkNode, TransformNode, kind};
use crate::run::RunError;

impl<B: Body<kind::Transform>, L> TransformNode<B, L> {
    /// Runs one item through the node, with its retries, for a unit test.
    ///
    /// An item that a pipeline would skip or dead-letter is an error here.
    pub async fn call<T>(self, item: T) -> Result<B::Output, RunError>
    where
        T: Fits<B::Item, B::Pass> + 'static, // The node keeps the item: pass a value or a clone.
    {
        let outputs = Pipeline::iter([item]).then(self.failing()).collect().await;
        Ok(outputs?.pop().expect("one item gives one output"))
    }
}

impl<U: Send + 'static, B: Body<kind::BatchTransform, Output = Vec<U>>, L>
    BatchTransformNode<B, L>
{
    /// Runs `items` through the node, with its retries, for a unit test.
    pub async fn call<T: Send + 'static>(self, items: Vec<T>) -> Result<Vec<U>, RunError>
    where
        Vec<T>: Fits<B::Item, B::Pass>,
    {
        Pipeline::iter(items).then(self.failing()).collect().await
    }
}

impl<B: Body<kind::Sink, Output = ()>, L> SinkNode<B, L> {
    /// Writes one item, for a unit test.
    pub async fn call<T>(self, item: T) -> Result<(), RunError>
    where
        T: Fits<B::Item, B::Pass> + 'static, // The node keeps the item: pass a value or a clone.
    {
        let job = Pipeline::iter([item]).to(self.failing());
        job.run().await.map(drop)
    }
}

impl<B: Body<kind::BatchSink, Output = ()>, L> BatchSinkNode<B, L> {
    /// Writes `items`, for a unit test.
    pub async fn call<T: Send + 'static>(self, items: Vec<T>) -> Result<(), RunError>
    where
        Vec<T>: Fits<B::Item, B::Pass>,
    {
        let job = Pipeline::iter(items).to(self.failing());
        job.run().await.map(drop)
    }
}
