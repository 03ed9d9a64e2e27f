//! The rig's nodes, written by hand so that their types have names.

use std::future::ready;
use std::io;

use steadline::{
    BatchSink, BatchSinkNode, Context, DeadLetter, Failure, Node, Output, Setup, Sink, SinkNode,
    Source, SourceNode, Transform, TransformNode, Verdict,
};

use super::{ECHO, FEED, Rig, STORE};

impl Rig {
    /// Sends the numbers below `count`, each with itself as its identity and token.
    pub(crate) fn feed(&self, count: u64) -> SourceNode<Feed> {
        Node::source("feed", Feed(self.clone(), count))
    }

    /// Returns its item.
    pub(crate) fn echo(&self) -> TransformNode<Echo<true>> {
        Node::transform("echo", Echo(self.clone()))
    }

    /// As `echo`, but not idempotent.
    pub(crate) fn post(&self) -> TransformNode<Echo<false>> {
        Node::transform("post", Echo(self.clone()))
    }

    pub(crate) fn store(&self) -> SinkNode<Store> {
        Node::sink("store", Store(self.clone()))
    }

    /// Writes a batch, unless one of its items has a fault.
    pub(crate) fn bulk(&self, batch: usize) -> BatchSinkNode<Bulk<false>> {
        Node::batch_sink("bulk", batch, Bulk(self.clone()))
    }

    /// As `bulk`, with `split`.
    pub(crate) fn atomic(&self, batch: usize) -> BatchSinkNode<Bulk<true>> {
        Node::batch_sink("atomic", batch, Bulk(self.clone()))
    }

    pub(crate) fn review(&self) -> SinkNode<Review> {
        Node::sink("review", Review(self.clone()))
    }
}

macro_rules! resource {
    ($node:expr) => {
        async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
            self.0.seen.resources.push(($node, "open"));
            Ok(self.0.opens.call($node, ready(())).await?)
        }

        async fn close(&mut self, completed: bool) -> Result<(), Failure> {
            let what = if completed { "close" } else { "drop" };
            self.0.seen.resources.push(($node, what));
            Ok(self.0.closes.call($node, ready(())).await?)
        }
    };
}

pub(crate) struct Feed(Rig, u64);

impl Source for Feed {
    type Item = u64;
    type Raw = u64;

    async fn read(&mut self, out: &mut Output<u64, u64>) -> Result<(), Failure> {
        let log = self.0.seen.tokens.clone();
        let mut out = out.track(move |tokens: Vec<u64>, settlement| {
            tokens.iter().for_each(|&it| log.push((it, settlement)));
            ready(io::Result::Ok(()))
        });
        self.0.seen.revokers.push(out.revoker());
        for item in 0..self.1 {
            match self.0.source.call(item, ready(())).await {
                Ok(()) => out.send(item, item, item).await?,
                Err(error) if error.verdict() == Verdict::Permanent => {
                    out.reject(item, error, item).await?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    resource!(FEED);
}

pub(crate) struct Echo<const IDEMPOTENT: bool>(Rig);

impl<const IDEMPOTENT: bool> Transform for Echo<IDEMPOTENT> {
    type Item = u64;
    type Output = u64;

    const IDEMPOTENT: bool = IDEMPOTENT;

    async fn call(&mut self, &item: &u64, _: &Context) -> Result<u64, Failure> {
        Ok(self.0.service.call(item, ready(item)).await?)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }

    resource!(ECHO);
}

pub(crate) struct Store(Rig);

impl Sink for Store {
    type Item = u64;

    async fn write(&mut self, &item: &u64, _: &Context) -> Result<(), Failure> {
        let write = async { self.0.seen.rows.push(item) };
        Ok(self.0.sink.call(item, write).await?)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }

    resource!(STORE);
}

pub(crate) struct Bulk<const SPLIT: bool>(Rig);

impl<const SPLIT: bool> BatchSink for Bulk<SPLIT> {
    type Item = u64;

    const SPLIT: bool = SPLIT;

    async fn write(&mut self, batch: &[u64], _: &Context) -> Result<(), Failure> {
        self.0.seen.batches.push(batch.to_vec());
        for &item in batch {
            self.0.sink.call(item, ready(())).await?;
        }
        batch.iter().for_each(|&item| self.0.seen.rows.push(item));
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(Self(self.0.clone()))
    }

    resource!(STORE);
}

pub(crate) struct Review(Rig);

impl Sink for Review {
    type Item = DeadLetter<u64>;

    async fn write(&mut self, letter: &DeadLetter<u64>, _: &Context) -> Result<(), Failure> {
        let write = async { self.0.seen.letters.push(letter.clone()) };
        Ok(self.0.letter_sink.call(letter.item, write).await?)
    }
}
