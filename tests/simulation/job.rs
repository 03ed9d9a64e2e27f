//! Turns a case into a job.

use std::sync::Arc;
use std::time::Duration;

use steadline::{
    Backoff, Breaker, CircuitBreaker, DeadLetter, ItemRetry, Job, Node, NodeRestart, NodeRetry,
    OnItemFailure, Pipeline, Rate, WhenOpen, kind,
};

use crate::case::{
    self, BACKOFF_GROWTH, Case, Deal, Fate, Fault, Flow, Fork, ForkEnding, Form, Guard, Layer,
    Meeting, Step,
};
use crate::journal::{NodeId, Role};
use crate::nodes::{
    Judge, Reader, Scripted, blocking, call_with, fold, inner_join, left_join, open, owning,
};
use crate::world::{Actor, Function, Item, World};

pub(crate) fn job(case: &Case, world: &Arc<World>) -> Job {
    let shared = Breaker::new(breaker(case.shared_breaker, world));
    let mut builder = Builder {
        world,
        shared,
        apart: Vec::new(),
    };
    let tail = builder.flow(&case.flow);
    let job = builder.sink(tail, &case.sink);
    builder
        .apart
        .into_iter()
        .fold(job, Job::and)
        .seed(case.seed)
}

struct Builder<'a> {
    world: &'a Arc<World>,
    shared: Breaker,
    /// The branches that have sinks of their own.
    apart: Vec<Job>,
}

/// A pipeline, and the nodes that made its items.
struct Tail(Pipeline<Item>, Vec<NodeId>);

// A node's type depends on its kind and on its fate, so these two choices are made by macros.

/// Evaluates `$then` with `$node` as the node for `$sink`, which takes `$item`.
macro_rules! with_sink {
    ($actor:expr, $sink:expr, $item:ty, |$node:ident| $then:expr) => {{
        let (actor, case::Sink { node: spec, batch }): (&Actor, &case::Sink) = ($actor, $sink);
        let linger = actor.world.span(batch.map_or(0, |it| it.linger));
        match batch {
            None => {
                let node = Node::sink("", Scripted::<$item, false>::new(actor, spec));
                let $node = paced!(node, actor, spec);
                $then
            }
            Some(batch) if batch.split => {
                let body = Scripted::<$item, true>::new(actor, spec);
                let $node =
                    paced!(Node::batch_sink("", batch.size, body), actor, spec).linger(linger);
                $then
            }
            Some(batch) => {
                let body = Scripted::<$item, false>::new(actor, spec);
                let $node =
                    paced!(Node::batch_sink("", batch.size, body), actor, spec).linger(linger);
                $then
            }
        }
    }};
}

/// Gives `$node` its fate, and evaluates `$then` with it.
macro_rules! with_fate {
    ($actor:expr, $spec:expr, |$node:ident| $then:expr) => {
        match &$spec.fate {
            Fate::Fail => $then,
            Fate::Skip => {
                let $node = $node.on_item_failure(OnItemFailure::Skip);
                $then
            }
            Fate::DeadLetter(sink) => {
                let role = Role::Letters((**sink).clone(), $actor.id);
                let letters = $actor.world.add("letters", role, Vec::new());
                let $node = with_sink!(&letters, sink, DeadLetter<Item>, |sink| $node
                    .dead_letters(sink));
                $then
            }
        }
    };
}

macro_rules! paced {
    ($node:expr, $actor:expr, $spec:expr) => {{
        let node = configured($node, $actor, $spec).concurrency($spec.concurrency);
        match $spec.spacing {
            Some(spacing) => node.rate_limit(Rate::new(1, $actor.world.span(spacing))),
            None => node,
        }
    }};
}

macro_rules! layer {
    ($type:ident, $layer:expr, $world:expr) => {
        ($type::new($layer.repeats).backoff(backoff($layer, $world))).jitter($layer.jitter)
    };
}

fn backoff(layer: Layer, world: &World) -> Backoff {
    Backoff::exponential(world.span(layer.backoff)).max(world.span(layer.backoff * BACKOFF_GROWTH))
}

fn breaker(spec: case::Breaker, world: &World) -> CircuitBreaker {
    let mut breaker = (CircuitBreaker::DEFAULT.failures(spec.failures))
        .open_for(world.span(spec.open_for))
        .probes(spec.probes)
        .close_after(spec.close_after);
    if spec.by_rate {
        breaker = breaker.failure_rate(0.4).min_calls(5);
    }
    match spec.max_pause {
        Some(limit) => (breaker.when_open(WhenOpen::Pause)).max_pause(world.span(limit)),
        None => breaker,
    }
}

fn configured<K, B>(node: Node<K, B>, actor: &Actor, spec: &case::Node) -> Node<K, B> {
    let mut node = (node.name(actor.log(|log| log.name.clone()))).node_retry(layer!(
        NodeRetry,
        spec.node_retry,
        &actor.world
    ));
    if let Some(total) = spec.max_failures {
        node = node.max_failures(total);
    }
    match spec.policy {
        Some(policy) => node.policy(Judge(actor.clone(), policy)),
        None => node,
    }
}

/// The function of one of the pipeline's own steps, which makes what `plan` says for each index.
fn plain(
    actor: Actor,
    plan: impl Fn(&Actor, u64) -> (Option<Fault>, u64) + Send + 'static,
) -> impl FnMut(&[Item]) -> Vec<Item> + Send + 'static {
    let mut next = 0;
    move |items| {
        let (fault, outputs) = plan(&actor, next);
        let visit = actor.begin(Function::Body, call_with(items, next));
        next += items.len() as u64;
        visit.end(fault, outputs).unwrap()
    }
}

/// Makes one item of each lot.
fn noted(lots: Pipeline<Vec<Item>>, actor: Actor) -> Pipeline<Item> {
    let mut call = plain(actor, |_, _| (None, 1));
    lots.map(move |lot| call(&lot).remove(0))
}

impl Tail {
    fn then(
        self,
        world: &Arc<World>,
        kind: &str,
        role: Role,
        add: impl FnOnce(Pipeline<Item>, Actor) -> Pipeline<Item>,
    ) -> Self {
        let actor = world.add(kind, role, self.1);
        Self(add(self.0, actor.clone()), vec![actor.id])
    }
}

impl Builder<'_> {
    fn flow(&mut self, Flow { source, steps }: &Flow) -> Tail {
        let actor = (self.world).add("source", Role::Source(source.clone()), Vec::new());
        let node = Node::source("", Reader::new(&actor, source));
        let node = configured(node, &actor, &source.node);
        let pipeline = with_fate!(actor, source.node, |node| Pipeline::new(node));
        self.steps(Tail(pipeline, vec![actor.id]), steps)
    }

    fn steps(&mut self, tail: Tail, steps: &[Step]) -> Tail {
        steps.iter().fold(tail, |tail, step| self.step(tail, step))
    }

    fn step(&mut self, tail: Tail, step: &Step) -> Tail {
        let world = self.world;
        let own = |tail: Tail, add: &dyn Fn(Pipeline<Item>, Actor) -> Pipeline<Item>| {
            tail.then(world, "step", Role::Step(step.clone()), add)
        };
        match *step {
            Step::Transform(ref spec) => {
                let role = Role::Transform(*spec.clone());
                tail.then(world, "transform", role, |items, actor| {
                    let (owner, node) = (actor.clone(), spec.node.clone());
                    let setup = move || open(owner.clone(), node.clone());
                    macro_rules! then {
                        (by hand, $idempotent:literal) => {
                            then!(Node::transform(
                                "",
                                Scripted::<Item, $idempotent>::new(&actor, &spec.node)
                            ))
                        };
                        ($node:expr) => {{
                            let node = self.transform($node, &actor, spec);
                            with_fate!(actor, spec.node, |node| items.then(node.at_least_once()))
                        }};
                    }
                    match (spec.form, spec.idempotent) {
                        (Form::Owns, _) => then!(owning(setup)),
                        // Each call is a round trip to a thread, so 90 minutes of throttles are slow.
                        (Form::Blocking, _) => {
                            then!(blocking(setup).max_wait(Duration::from_secs(60)))
                        }
                        (_, true) => then!(by hand, true),
                        (_, false) => then!(by hand, false),
                    }
                })
            }
            Step::Map { panics_at } => own(tail, &|items, actor| {
                let fault = move |index| (Some(index) == panics_at).then_some(Fault::Panic);
                let mut call = plain(actor, move |_, index| (fault(index), 1));
                items.map(move |item| call(&[item]).remove(0))
            }),
            Step::Filter { keeps } => own(tail, &|items, actor| {
                let kept = move |actor: &Actor, index| (None, actor.chance(keeps, index).into());
                let mut call = plain(actor, kept);
                (items.map(move |item| call(&[item])))
                    .filter(|made| !made.is_empty())
                    .map(|mut made| made.remove(0))
            }),
            Step::Flatten { most } => own(tail, &|items, actor| {
                let mut call = plain(actor, move |actor, index| {
                    (None, actor.roll(most + 1, index))
                });
                items.map(move |item| call(&[item])).flatten()
            }),
            Step::Batch { size, linger } => own(tail, &|items, actor| {
                noted(items.batch(size, world.span(linger)), actor)
            }),
            Step::Take { count } => own(tail, &|items, actor| {
                noted(items.take(count).map(|item| vec![item]), actor)
            }),
            Step::Aggregate(ref spec) => self.aggregate(tail, spec),
            Step::Fork(ref fork) => self.fork(tail, fork),
            Step::Meet(ref other) => {
                let right = self.flow(&other.0);
                self.meet([tail, right], &other.1)
            }
        }
    }

    fn fork(&mut self, Tail(items, after): Tail, fork: &Fork) -> Tail {
        let (world, deal) = (self.world, fork.deal);
        let fan = world.add("fan", Role::Fan(deal), after);
        let copies = if deal == Deal::Broadcast { 2 } else { 1 };
        let mut call = plain(fan.clone(), move |_, _| (None, copies));
        let items = items.map(move |item| call(&[item]));
        let branches = if deal == Deal::Broadcast {
            let [first, second] = items.broadcast();
            [(first, 0), (second, 1)].map(|(all, own)| all.map(move |it| vec![it[own].clone()]))
        } else {
            let mut routes = items.route();
            [0, 1].map(|side| routes.when(move |it| deal.branch(it[0].id, 0) == Some(side)))
        };
        let mut sides = 0..;
        let [first, second] = branches.map(|items| {
            let side = sides.next().unwrap();
            let branch = world.add("branch", Role::Branch(side), vec![fan.id]);
            let tail = Tail(noted(items, branch.clone()), vec![branch.id]);
            self.steps(tail, &fork.branches[side])
        });
        match &fork.ending {
            ForkEnding::Meet(meeting) => self.meet([first, second], meeting),
            ForkEnding::Apart(sink) => {
                self.apart.push(self.sink(second, sink));
                first
            }
        }
    }

    fn meet(&self, [left, right]: [Tail; 2], meeting: &Meeting) -> Tail {
        let Meeting::Join(spec) = meeting else {
            return Tail(left.0.merge(right.0), [left.1, right.1].concat());
        };
        // A step before each side makes it one node's items, whatever was merged.
        let [left, right] = [left, right].map(|side| {
            let role = Role::Step(Step::Map { panics_at: None });
            side.then(self.world, "side", role, |items, actor| {
                noted(items.map(|it| vec![it]), actor)
            })
        });
        let actor = (self.world).add(
            "join",
            Role::Join(*spec.clone()),
            [left.1, right.1].concat(),
        );
        let [left_key, right_key] = [0, 1].map(|side| {
            let (actor, keys) = (actor.clone(), spec.keys);
            move |item: &Item| {
                let journal = &mut *actor.world.journal();
                let now = actor.world.now(journal);
                journal.nodes[actor.id].keyed[side].push((item.id, now));
                item.id % keys
            }
        });
        macro_rules! joined {
            ($join:ident) => {{
                let node = $join(Scripted::new(&actor, &spec.node)).max_state(spec.max_state);
                let node = configured(node, &actor, &spec.node);
                with_fate!(actor, spec.node, |node| left
                    .0
                    .join(right.0, left_key, right_key, node))
            }};
        }
        let items = if spec.left {
            joined!(left_join)
        } else {
            joined!(inner_join)
        };
        Tail(items, vec![actor.id])
    }

    fn aggregate(&self, Tail(items, after): Tail, spec: &case::Aggregate) -> Tail {
        let (world, keys) = (self.world, spec.keys);
        let actor = world.add("aggregate", Role::Aggregate(spec.clone()), after);
        let node = fold(Scripted::new(&actor, &spec.node)).max_state(spec.max_state);
        let node = match (
            configured(node, &actor, &spec.node),
            spec.count,
            spec.period,
        ) {
            (node, Some(count), _) => node.count(count),
            (node, _, Some(period)) => node.period(world.span(period)),
            (node, ..) => node,
        };
        let key = move |item: &Item| item.id % keys;
        let groups = with_fate!(actor, spec.node, |node| items.aggregate(key, node));
        let after = world.add("groups", Role::Groups, vec![actor.id]);
        Tail(
            noted(groups.map(|(_, group)| group), after.clone()),
            vec![after.id],
        )
    }

    fn transform<B>(
        &self,
        node: Node<kind::Transform, B>,
        actor: &Actor,
        spec: &case::Transform,
    ) -> Node<kind::Transform, B> {
        let world = self.world;
        let restart = layer!(NodeRestart, spec.restart, world);
        let mut node = paced!(node, actor, &spec.node)
            .item_retry(layer!(ItemRetry, spec.retry, world))
            .node_restart((spec.reset_after).map_or(restart, |it| restart.reset_after(it)))
            .timeout(spec.timeout.map(|it| world.span(it)))
            .ordered(spec.ordered);
        if spec.slack.is_some() {
            node = node.window(spec.window());
        }
        match spec.guard {
            // Poison can make it wait for `max_pause`, which is too long for the real clock.
            Guard::Implied if world.is_paused() || spec.node.script.poison.is_empty() => node,
            Guard::Implied | Guard::Off => node.no_circuit_breaker(),
            Guard::Own(own) => node.circuit_breaker(breaker(own, world)),
            Guard::Shared => node.circuit_breaker(&self.shared),
        }
    }

    fn sink(&self, Tail(pipeline, after): Tail, spec: &case::Sink) -> Job {
        let actor = self.world.add("sink", Role::Sink(spec.clone()), after);
        with_sink!(&actor, spec, Item, |node| {
            with_fate!(actor, spec.node, |node| pipeline.to(node.at_least_once()))
        })
    }
}
