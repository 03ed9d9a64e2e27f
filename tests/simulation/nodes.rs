//! Nodes that act out a script, and write down all that happens to them.

use std::io;
use std::marker::PhantomData;
use std::slice;
use std::sync::Arc;

use steadline::{
    BatchSink, Context, DeadLetter, Failure, ItemDecision, ItemFailure, NodeDecision, NodeFailure,
    Output, Policy, ReadPolicy, RestartDecision, RestartFailure, Settlement, Setup, Sink, Source,
    Transform, Verdict, WritePolicy, aggregate, join, transform,
};

use crate::case::{self, Fault, Form, Script, Temper};
use crate::journal::{Call, ItemId, Letter};
use crate::world::{Actor, Function, Item};

/// What a node can be given.
pub(crate) trait Cargo: Send + Sync + 'static {
    fn describe(&self, call: &mut Call);
}

impl Cargo for Item {
    fn describe(&self, call: &mut Call) {
        call.items.push(self.id);
    }
}

impl Cargo for DeadLetter<Item> {
    fn describe(&self, call: &mut Call) {
        self.item.describe(call);
        call.letters.push(Letter {
            node: self.node.clone(),
            index: self.index,
            attempts: self.attempts,
            verdict: self.verdict,
        });
    }
}

pub(crate) fn call_with(items: &[impl Cargo], index: u64) -> Call {
    let mut call = Call {
        index,
        ..Call::default()
    };
    items.iter().for_each(|item| item.describe(&mut call));
    call
}

/// `FLAG` is `IDEMPOTENT` for a transform, and `SPLIT` for a sink of batches.
pub(crate) struct Scripted<T, const FLAG: bool> {
    actor: Actor,
    script: Arc<Script>,
    takes: PhantomData<T>,
}

impl<T: Cargo, const FLAG: bool> Scripted<T, FLAG> {
    pub(crate) fn new(actor: &Actor, node: &case::Node) -> Self {
        Self {
            actor: actor.clone(),
            script: Arc::new(node.script.clone()),
            takes: PhantomData,
        }
    }

    async fn work(&self, items: &[T], cx: &Context, outputs: u64) -> Result<Vec<Item>, Failure> {
        self.act(call_with(items, cx.index()), cx, outputs).await
    }

    async fn act(&self, mut call: Call, cx: &Context, outputs: u64) -> Result<Vec<Item>, Failure> {
        let plan = self.plan(&mut call, cx);
        (self.actor.perform(Function::Body, call, plan, outputs)).await
    }

    /// How long a call will take, and what it will meet.
    fn plan(&self, call: &mut Call, cx: &Context) -> (u64, Option<Fault>) {
        let Self { actor, script, .. } = self;
        let (index, number) = (cx.index(), actor.log(|log| log.calls.len()));
        let places = index..index + call.items.len() as u64;
        let poison = script.poison.iter().find(|(at, _)| places.contains(at));
        let outage = script.outage.filter(|it| {
            let world = &actor.world;
            let from = world.span(it.from);
            (from..from + world.span(it.lasts)).contains(&world.elapsed())
        });
        let mut flaky = script.flaky.iter().enumerate();
        let flaky = flaky.find(|(kind, (share, _))| actor.chance(*share, (number, kind)));
        let fault = (outage.map(|it| it.fault))
            .or(poison.map(|it| it.1))
            .or(flaky.map(|(_, it)| it.1));

        call.key = Some(cx.key());
        (actor.roll(script.latency + 1, number), fault)
    }

    async fn tend(&self, function: Function, fault: Option<Fault>) -> Result<(), Failure> {
        let plan = (self.script.latency.min(3), fault);
        let tended = self.actor.perform(function, Call::default(), plan, 0);
        tended.await.map(drop)
    }

    async fn opening(&self) -> Result<(), Failure> {
        let earlier = self.actor.log(|log| log.openings.len());
        let fault = self.script.openings.get(earlier).copied().flatten();
        self.tend(Function::Open, fault).await
    }

    async fn closing(&self, completed: bool) -> Result<(), Failure> {
        (self.tend(Function::Close { completed }, self.script.closing)).await
    }
}

macro_rules! resources {
    () => {
        fn fork(&self) -> Option<Self> {
            Some(Self {
                actor: self.actor.clone(),
                script: self.script.clone(),
                takes: PhantomData,
            })
        }

        async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
            self.opening().await
        }

        async fn close(&mut self, completed: bool) -> Result<(), Failure> {
            self.closing(completed).await
        }
    };
}

impl<const FLAG: bool> Transform for Scripted<Item, FLAG> {
    type Item = Item;
    type Output = Item;
    const IDEMPOTENT: bool = FLAG;

    async fn call(&mut self, item: &Item, cx: &Context) -> Result<Item, Failure> {
        let work = || self.work(slice::from_ref(item), cx, 1);
        let mut made = match self.actor.log(|log| log.transform().map(|it| it.form)) {
            Some(Form::Reads) => ReadPolicy::new().retries(0).no_timeout().call(work).await?,
            Some(Form::Writes) => {
                WritePolicy::new().call(async || io::Result::Ok(())).await?;
                work().await?
            }
            _ => work().await?,
        };
        Ok(made.remove(0))
    }

    resources!();
}

impl<T: Cargo> Sink for Scripted<T, false> {
    type Item = T;

    async fn write(&mut self, item: &T, cx: &Context) -> Result<(), Failure> {
        self.work(slice::from_ref(item), cx, 0).await.map(drop)
    }

    resources!();
}

impl<T: Cargo, const FLAG: bool> BatchSink for Scripted<T, FLAG> {
    type Item = T;
    const SPLIT: bool = FLAG;

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        self.work(batch, cx, 0).await.map(drop)
    }

    resources!();
}

pub(crate) type Plain = Scripted<Item, false>;

pub(crate) async fn open(actor: Actor, spec: case::Node) -> Result<Plain, Failure> {
    let node = Plain::new(&actor, &spec);
    node.opening().await.map(|()| node)
}

async fn close(node: Plain, completed: bool) -> Result<(), Failure> {
    node.closing(completed).await
}

#[transform]
pub(crate) async fn owning(
    item: Item,
    #[setup(close = close)] node: &Plain,
    #[context] cx: &Context,
) -> Result<Item, Failure> {
    Ok(node.work(&[item], cx, 1).await?.remove(0))
}

#[transform(blocking)]
pub(crate) fn blocking(
    item: &Item,
    #[setup(close = close)] node: &Plain,
    #[context] cx: &Context,
) -> Result<Item, Failure> {
    let mut call = call_with(slice::from_ref(item), cx.index());
    let (_, fault) = node.plan(&mut call, cx);
    Ok(node
        .actor
        .begin(Function::Body, call)
        .end(fault, 1)?
        .remove(0))
}

#[aggregate(at_least_once)]
pub(crate) async fn fold(
    item: &Item,
    group: &mut Vec<Item>,
    node: &Plain,
    #[context] cx: &Context,
) -> Result<(), Failure> {
    group.extend(node.work(slice::from_ref(item), cx, 1).await?);
    Ok(())
}

#[join(at_least_once)]
pub(crate) async fn inner_join(
    left: &Item,
    right: &Item,
    node: &Plain,
    #[context] cx: &Context,
) -> Result<Item, Failure> {
    pair(left, Some(right), node, cx).await
}

#[join(at_least_once)]
pub(crate) async fn left_join(
    left: &Item,
    right: Option<&Item>,
    node: &Plain,
    #[context] cx: &Context,
) -> Result<Item, Failure> {
    pair(left, right, node, cx).await
}

async fn pair(
    left: &Item,
    right: Option<&Item>,
    node: &Plain,
    cx: &Context,
) -> Result<Item, Failure> {
    let call = Call {
        partner: right.map(|it| it.id),
        ..call_with(slice::from_ref(left), cx.index())
    };
    Ok(node.act(call, cx, 1).await?.remove(0))
}

/// A source that tracks its items or, with a checkpoint, gives their positions.
///
/// Each record is a call, which turns it into an item or finds it malformed.
pub(crate) struct Reader {
    node: Plain,
    source: case::Source,
    reads: usize,
    has_checkpoint: bool,
}

impl Reader {
    pub(crate) fn new(actor: &Actor, source: &case::Source) -> Self {
        Self {
            node: Scripted::new(actor, &source.node),
            source: source.clone(),
            reads: 0,
            has_checkpoint: false,
        }
    }
}

async fn take_back(
    actor: Actor,
    (latency, fails_at): (u64, Option<ItemId>),
    tokens: Vec<ItemId>,
    settlement: Settlement,
) -> Result<(), Failure> {
    {
        let journal = &mut *actor.world.journal();
        let now = actor.world.now(journal);
        (journal.returned).extend(tokens.iter().map(|&token| (token, settlement, now)));
    }
    let fault = (fails_at.filter(|it| tokens.contains(it))).map(|_| Fault::Error(Verdict::Fatal));
    let taken = actor.perform(Function::Chore, Call::default(), (latency, fault), 0);
    taken.await.map(drop)
}

impl Reader {
    /// The raw record at `index`, and its item unless it is malformed. The run began at `first`.
    async fn record(&self, index: u64, first: u64) -> Result<(Item, Option<Item>), Failure> {
        let (actor, source) = (&self.node.actor, &self.source);
        let fails = (source.fails).filter(|&(at, times, _)| at == index && self.reads <= times);
        let pause =
            actor.roll(source.lull + 1, index) * u64::from(actor.chance(25, ("pause", index)));
        if pause > 0 || fails.is_some() {
            let plan = (pause, fails.map(|it| it.2));
            (actor.perform(Function::Chore, Call::default(), plan, 0)).await?;
        }
        let raw = actor.world.item(&mut actor.world.journal(), None);
        let call = call_with(slice::from_ref(&raw), index - first);
        let malformed = actor.chance(source.malformed, ("malformed", index));
        let fault = malformed.then_some(Fault::Error(Verdict::Permanent));
        let made = actor.begin(Function::Body, call).end(fault, 1);
        Ok((raw, made.ok().and_then(|mut made| made.pop())))
    }

    async fn send_tracked(&self, out: &mut Output<Item, Item>) -> Result<(), Failure> {
        let (actor, source) = (&self.node.actor, &self.source);
        let (taker, acks) = (actor.clone(), (source.ack_time, source.ack_fails_at));
        let mut out = out.track(move |tokens, how| take_back(taker.clone(), acks, tokens, how));
        for index in 0..source.items {
            let (raw, item) = self.record(index, 0).await?;
            let token = raw.id;
            match item {
                None => out.reject(raw, io::Error::other("malformed"), token).await,
                Some(item) if source.identities => out.send(item, index, token).await,
                Some(item) => out.send_anonymous(item, token).await,
            }?;
            actor.log(|log| log.accepted += 1);
        }
        Ok(())
    }

    async fn send_positioned(&self, out: &mut Output<Item, Item>) -> Result<(), Failure> {
        let mut out = out.positions::<u64>()?;
        let first = out.resume_after().map_or(0, |last| last + 1);
        self.node
            .actor
            .log(|log| log.resumed_at = Some(first as usize));
        for index in first..self.source.items {
            match self.record(index, first).await? {
                (raw, None) => out.reject(raw, io::Error::other("malformed"), index).await,
                (_, Some(item)) => out.send(item, index).await,
            }?;
            self.node.actor.log(|log| log.accepted += 1);
        }
        Ok(())
    }
}

impl Source for Reader {
    type Item = Item;
    type Raw = Item;

    async fn read(&mut self, out: &mut Output<Item, Item>) -> Result<(), Failure> {
        self.reads += 1;
        match self.has_checkpoint {
            true => self.send_positioned(out).await?,
            false => self.send_tracked(out).await?,
        }
        self.node.actor.log(|log| log.exhausted = true);
        Ok(())
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.has_checkpoint = setup.resume().is_some();
        self.node.opening().await
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        self.node.closing(completed).await
    }
}

pub(crate) struct Judge(pub(crate) Actor, pub(crate) case::Policy);

impl Judge {
    /// `answers` starts with the one that asks for a repeat.
    async fn decide<D: Copy>(&self, default: D, answers: &[D]) -> D {
        let Self(actor, policy) = self;
        actor.world.wait(policy.thinks_for).await;
        match policy.temper {
            Temper::Obedient => default,
            Temper::Stubborn => answers[0],
            Temper::Erratic => {
                let tick = actor.world.now(&mut actor.world.journal()).tick;
                let roll = actor.roll(answers.len() as u64 + 2, tick);
                answers.get(roll as usize).copied().unwrap_or(default)
            }
        }
    }
}

impl Policy for Judge {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        use ItemDecision::{DeadLetter, Fail, Retry, RetryAfter, Skip};
        let answers = [
            Retry,
            RetryAfter(self.0.world.span(50)),
            Skip,
            DeadLetter,
            Fail,
        ];
        self.decide(failure.default_decision(), &answers).await
    }

    async fn decide_restart(&self, failure: &RestartFailure) -> RestartDecision {
        use RestartDecision::{Fail, Restart, RestartAfter};
        let answers = [Restart, RestartAfter(self.0.world.span(50)), Fail];
        // With repeats of each call as well, a hundred restarts would only make the case slow.
        let answers = if failure.attempt() > 4 {
            &[Fail][..]
        } else {
            &answers
        };
        self.decide(failure.default_decision(), answers).await
    }

    async fn decide_node(&self, failure: &NodeFailure) -> NodeDecision {
        use NodeDecision::{Fail, Retry, RetryAfter};
        let answers = [Retry, RetryAfter(self.0.world.span(50)), Fail];
        self.decide(failure.default_decision(), &answers).await
    }
}
