//! Joins a node to its links, and to its dead-letter sink.

use std::marker::PhantomData;

use super::body::{Body, Bound, Fits, Given};
use super::{Node, kind};
use crate::dead_letter::DeadLetter;
use crate::engine::{self, NodePlan, Plan, Receiver, Sender, drive, link};
use crate::options::Settings;
use crate::output::Output;

/// The node has no dead-letter sink, and needs none.
#[derive(Debug)]
pub struct NoLetters;

/// The node says `on_item_failure = dead_letter`, and has yet to be given the sink.
#[derive(Debug)]
pub struct NeedsLetters;

/// The node has a sink for `DeadLetter<T>`.
pub struct Letters<T>(LetterLink<T>);

/// The nodes that take a node's dead letters, and the way to them.
pub struct LetterLink<T> {
    pub(super) nodes: Vec<NodePlan>,
    pub(super) sender: Option<Sender<DeadLetter<T>>>,
}

#[diagnostic::on_unimplemented(
    message = "this node needs a sink for `DeadLetter<{T}>`",
    label = "its failed items would have nowhere to go",
    note = "add `.dead_letters(sink)` to the node, with a `#[sink]` that takes `DeadLetter<{T}>`",
    note = "a letter holds the item as it reached the node; a source's holds the raw record that it rejected"
)]
pub trait HasLetterSink<T> {
    fn into_link(self) -> LetterLink<T>;
}

#[diagnostic::do_not_recommend]
impl<T> HasLetterSink<T> for NoLetters {
    fn into_link(self) -> LetterLink<T> {
        LetterLink {
            nodes: Vec::new(),
            sender: None,
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T> HasLetterSink<T> for Letters<T> {
    fn into_link(self) -> LetterLink<T> {
        self.0
    }
}

impl<T: Send + 'static> Letters<T> {
    pub(super) fn to<K, B, L>(sink: Node<K, B, L>) -> Self
    where
        K: IsSink<DeadLetter<T>, Unit: Fits<B::Item, B::Pass>>,
        B: Body<K, Output = K::Nothing>,
        L: HasLetterSink<DeadLetter<T>>,
    {
        let (sender, receiver) = link();
        let mut plan = Plan::default();
        sink.wire_sink(receiver, &mut plan);
        Self(LetterLink {
            nodes: plan.nodes,
            sender: Some(sender),
        })
    }
}

/// A sink's place in a plan.
pub struct SinkWiring<T> {
    settings: Settings,
    input: Receiver<T>,
    letters: Option<Sender<DeadLetter<T>>>,
}

pub struct Wired(NodePlan);

#[diagnostic::on_unimplemented(
    message = "a sink is needed here",
    label = "this is not a `#[sink]`",
    note = "a transform goes in `.then(..)`; to end a pipeline without a sink, write `.collect()` or `.discard()`"
)]
pub trait IsSink<T>: Sized + 'static {
    /// What one call is given.
    type Unit;
    /// `()`. For another kind it is unknown, so that its output is not a second error.
    type Nothing;

    fn wire<B>(body: B, wiring: SinkWiring<T>) -> Wired
    where
        B: Body<Self, Output = Self::Nothing>,
        Self::Unit: Fits<B::Item, B::Pass>;
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> IsSink<T> for kind::Sink {
    type Unit = T;
    type Nothing = ();

    fn wire<B>(
        body: B,
        SinkWiring {
            settings,
            input,
            letters,
        }: SinkWiring<T>,
    ) -> Wired
    where
        B: Body<Self, Output = ()>,
        T: Fits<B::Item, B::Pass>,
    {
        let worker = Bound::<Self, B, T>::new(body);
        Wired(NodePlan::new(settings, move |env| {
            drive(engine::stage(worker, input, None, letters, &env), env)
        }))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> IsSink<T> for kind::BatchSink {
    type Unit = Vec<T>;
    type Nothing = ();

    fn wire<B>(
        body: B,
        SinkWiring {
            settings,
            input,
            letters,
        }: SinkWiring<T>,
    ) -> Wired
    where
        B: Body<Self, Output = ()>,
        Vec<T>: Fits<B::Item, B::Pass>,
    {
        let mut bytes_from = body.bytes_from();
        let worker = Bound::<Self, B, Vec<T>>::new(body);
        Wired(NodePlan::new(settings, move |env| {
            let bytes_from = Box::new(move |batch: &mut Vec<T>, first| {
                let mut held = Some(std::mem::take(batch));
                let bytes = bytes_from(Fits::pass(&mut held), first);
                *batch = held.unwrap_or_default();
                bytes
            });
            drive(
                engine::batch_sink(worker, bytes_from, input, letters, &env),
                env,
            )
        }))
    }
}

impl<K: 'static, B: Body<K>, L> Node<K, B, L> {
    pub(crate) fn wire_source<T, Raw>(self, plan: &mut Plan) -> Receiver<T>
    where
        T: Send + 'static,
        Raw: Send + 'static,
        B: Body<K, Item = Output<T, Raw>, Pass = Given, Output = ()>,
        L: HasLetterSink<Raw>,
    {
        let (output, receiver) = link();
        let LetterLink { nodes, sender } = self.letters.into_link();
        let worker = Bound::<K, B, Output<T, Raw>>::new(self.body);
        let start = move |env| drive(engine::source(worker, output, sender, &env), env);
        plan.add(NodePlan::new(self.settings, start), nodes);
        receiver
    }

    pub(crate) fn wire_transform<T>(
        self,
        input: Receiver<T>,
        plan: &mut Plan,
    ) -> Receiver<B::Output>
    where
        T: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let (output, receiver) = link();
        let LetterLink { nodes, sender } = self.letters.into_link();
        let worker = Bound::<K, B, T>::new(self.body);
        let start = move |env| {
            drive(
                engine::stage(worker, input, Some(output), sender, &env),
                env,
            )
        };
        plan.add(NodePlan::new(self.settings, start), nodes);
        receiver
    }

    pub(crate) fn wire_sink<T>(self, input: Receiver<T>, plan: &mut Plan)
    where
        K: IsSink<T, Unit: Fits<B::Item, B::Pass>>,
        B: Body<K, Output = K::Nothing>,
        L: HasLetterSink<T>,
    {
        let LetterLink { nodes, sender } = self.letters.into_link();
        let wiring = SinkWiring {
            settings: self.settings,
            input,
            letters: sender,
        };
        plan.add(K::wire(self.body, wiring).0, nodes);
    }
}

impl<K, B, L> Node<K, B, L> {
    pub(crate) fn with_letters<M>(self, letters: M) -> Node<K, B, M> {
        Node {
            body: self.body,
            settings: self.settings,
            letters,
            kind: PhantomData,
        }
    }
}
