//! Joins a node to its links, and to its dead-letter sink.

use std::marker::PhantomData;
use std::sync::Arc;

use super::body::{Body, Bound, Fits, Owned};
use super::{Node, kind};
use crate::call::{
    Batches, DeadLetter, Delivery, LetterSender, Measures, Shape, Singles, Worker, call_node,
    letter_link,
};
use crate::flow::{Drafting, Inlet, Input, Scale, link};
use crate::options::Settings;
use crate::run::{NodeEnv, NodePlan, Plan, Task};
use crate::source::{Output, source};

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
    nodes: Vec<NodePlan>,
    sender: Option<LetterSender<T>>,
}

#[diagnostic::on_unimplemented(
    message = "this node needs a sink for `DeadLetter<{T}>`",
    label = "its failed items would have nowhere to go",
    note = "give it one inside the parentheses, as in `.then(price().dead_letters(review()))`",
    note = "if it has one, make that take `DeadLetter<{T}>`: a letter holds the node's input, not its output; a source's holds the raw record that it rejected"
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
        let (sender, input) = letter_link();
        let mut plan = Plan::default();
        sink.wire_sink(input, &mut plan);
        Self(LetterLink {
            nodes: plan.nodes,
            sender: Some(sender),
        })
    }
}

/// A sink's place in a plan.
pub struct SinkWiring<T> {
    settings: Settings,
    input: Input<T>,
    letters: Option<LetterSender<T>>,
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

    fn wire<B>(body: B, mut wiring: SinkWiring<T>) -> Wired
    where
        B: Body<Self, Output = ()>,
        T: Fits<B::Item, B::Pass>,
    {
        let measures = wiring.settings.take_measures().through(T::view);
        wiring.to(Bound::<Self, B, T>::new(body), Singles, measures)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static> IsSink<T> for kind::BatchSink {
    type Unit = Vec<T>;
    type Nothing = ();

    fn wire<B>(body: B, mut wiring: SinkWiring<T>) -> Wired
    where
        B: Body<Self, Output = ()>,
        Vec<T>: Fits<B::Item, B::Pass>,
    {
        let scale = body.bytes_from().map(|mut bytes_from| -> Scale<T> {
            Box::new(move |batch, first| lend(batch, |held| bytes_from(Fits::pass(held), first)))
        });
        let drafting = body.draft_from().map(|(mut add, terms)| Drafting {
            add: Box::new(move |draft, batch, first| {
                lend(batch, |held| add(draft, Fits::pass(held), first))
            }),
            terms,
        });
        let (batches, measures) = wiring.settings.batches(scale, drafting);
        wiring.to(Bound::<Self, B, Vec<T>>::new(body), batches, measures)
    }
}

/// Lends `weigh` a batch in the form in which a call has it.
#[inline]
fn lend<T>(batch: &mut Vec<T>, weigh: impl FnOnce(&mut Option<Vec<T>>) -> usize) -> usize {
    let mut held = Some(std::mem::take(batch));
    let bytes = weigh(&mut held);
    *batch = held.unwrap_or_default();
    bytes
}

impl<T: Send + 'static> SinkWiring<T> {
    fn to<W: Worker<Out = ()>>(
        self,
        worker: W,
        shape: impl Shape<W, Item = T, Output = ()>,
        measures: Measures<T>,
    ) -> Wired {
        Wired(NodePlan::task(self.settings, |env| {
            let delivery = Delivery::new(None, self.letters, env);
            call_node(
                worker,
                shape,
                Inlet::new(self.input, env),
                measures,
                delivery,
            )
        }))
    }
}

impl<K: 'static, B: Body<K>, L> Node<K, B, L> {
    /// Adds the node's task to `plan`, and returns what the next node reads from.
    pub(crate) fn wire<Item, Out: Send + 'static, In, T: Task>(
        self,
        plan: &mut Plan,
        task: impl FnOnce(Bound<K, B, In>, Delivery<Item, Out>, &Arc<NodeEnv>) -> T + Send + 'static,
    ) -> Input<Out>
    where
        Item: Send + 'static,
        L: HasLetterSink<Item>,
    {
        let (output, receiver) = link();
        let (body, LetterLink { nodes, sender }) = (self.body, self.letters.into_link());
        let task = |env: &_| {
            task(
                Bound::new(body),
                Delivery::new(Some(output), sender, env),
                env,
            )
        };
        plan.add(NodePlan::task(self.settings, task), nodes);
        receiver.into()
    }

    pub(crate) fn wire_source<T, Raw>(self, plan: &mut Plan) -> Input<T>
    where
        T: Send + 'static,
        Raw: Send + 'static,
        B: Body<K, Item = Output<T, Raw>, Pass = Owned, Output = ()>,
        L: HasLetterSink<Raw>,
    {
        self.wire(plan, |worker: Bound<K, B, B::Item>, delivery, _| {
            source(worker, delivery)
        })
    }

    pub(crate) fn wire_transform<T>(mut self, input: Input<T>, plan: &mut Plan) -> Input<B::Output>
    where
        T: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let measures = self.settings.take_measures().through(T::view);
        self.wire(plan, |worker: Bound<K, B, T>, delivery, env| {
            call_node(worker, Singles, Inlet::new(input, env), measures, delivery)
        })
    }

    pub(crate) fn wire_batch_transform<T, U>(mut self, input: Input<T>, plan: &mut Plan) -> Input<U>
    where
        T: Send + 'static,
        U: Send + 'static,
        B: Body<K, Output = Vec<U>>,
        Vec<T>: Fits<B::Item, B::Pass>,
        L: HasLetterSink<T>,
    {
        let (batches, measures) = self.settings.batches(None, None);
        self.wire(plan, |worker: Bound<K, B, Vec<T>>, delivery, env| {
            call_node(worker, batches, Inlet::new(input, env), measures, delivery)
        })
    }

    pub(crate) fn wire_sink<T>(self, input: Input<T>, plan: &mut Plan)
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

impl Settings {
    fn batches<T: 'static>(
        &mut self,
        own: Option<Scale<T>>,
        drafting: Option<Drafting<T>>,
    ) -> (Batches<T>, Measures<T>) {
        self.takes_batches = true;
        let measures = self.take_measures();
        (
            Batches::new(measures.scale(self.quota.as_ref(), own), drafting),
            measures,
        )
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
