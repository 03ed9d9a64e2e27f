//! The kinds of [`Node`](crate::Node).

/// A node that reads the input.
#[derive(Debug)]
pub enum Source {}

/// A node that turns each item into another.
#[derive(Debug)]
pub enum Transform {}

/// A node that turns each item into another, many in one call.
#[derive(Debug)]
pub enum BatchTransform {}

/// A node that writes one item at a time.
#[derive(Debug)]
pub enum Sink {}

/// A node that writes batches.
#[derive(Debug)]
pub enum BatchSink {}

/// A node that folds items by key.
#[derive(Debug)]
pub enum Aggregate {}

/// A node that pairs the items of two pipelines by key.
#[derive(Debug)]
pub enum Join {}
