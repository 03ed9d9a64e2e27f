//! Random cases. Each choice lists its plainest value first, which is what a failure shrinks to.

use std::fmt::Debug;
use std::time::Duration;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use steadline::{Jitter, Verdict};

use crate::case::{
    Aggregate, Batch, Breaker, Case, Deal, Fate, Fault, Flow, Fork, ForkEnding, Form, Guard, HANG,
    Join, Layer, Meeting, Node, Outage, Policy, Script, Sink, Source, Step, Stop, Temper,
    Transform,
};

type Any<T> = BoxedStrategy<T>;

/// What goes wrong in a family of cases.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weather {
    /// Nothing.
    Fair,
    /// Anything at the transforms, and little elsewhere, so that more runs get far.
    Mixed,
    /// Anything, anywhere.
    Foul,
    /// One short outage at each transform, which pauses.
    Outages,
    /// An outage or a throttled spell at each transform, which dead-letters and names no breaker.
    Untuned,
    /// Fewer poison items at each transform than open its breaker. It pauses and dead-letters.
    Poison,
    /// A sink turns a few items down.
    Refusals,
}

impl Weather {
    fn is_wild(self) -> bool {
        matches!(self, Self::Mixed | Self::Foul)
    }

    /// The weather at the sources and sinks.
    fn at_edges(self) -> Self {
        if self == Self::Foul { self } else { Self::Fair }
    }
}

fn one_of<T: Clone + Debug + 'static, const N: usize>(values: [T; N]) -> Any<T> {
    select(values.to_vec()).boxed()
}

fn just<T: Clone + Debug + 'static>(value: T) -> Any<T> {
    Just(value).boxed()
}

/// `Some` with this chance if `possible`, and otherwise never.
fn maybe<S: Strategy<Value: Clone> + 'static>(
    possible: bool,
    chance: f64,
    value: S,
) -> Any<Option<S::Value>> {
    if possible {
        weighted(chance, value).boxed()
    } else {
        just(None)
    }
}

/// A struct with a strategy for each field.
macro_rules! fields {
    ($name:ident { $($field:ident: $strategy:expr,)* }) => {
        ($($strategy,)*).prop_map(|($($field,)*)| $name { $($field,)* }).boxed()
    };
}

fn fault() -> Any<Fault> {
    let throttled = |millis| Verdict::Throttled(Some(Duration::from_millis(millis)));
    let verdict = prop_oneof![
        8 => one_of([Verdict::Transient, Verdict::Refused, Verdict::Permanent]),
        3 => one_of([Verdict::Throttled(None), throttled(0), throttled(700)]),
        5 => one_of([Verdict::Exhausted, Verdict::Unusable, Verdict::Broken, Verdict::Unknown]),
        1 => one_of([Verdict::Fatal, throttled(HANG)]),
    ];
    prop_oneof![24 => verdict.prop_map(Fault::Error), 3 => Just(Fault::Hang), 1 => Just(Fault::Panic)]
        .boxed()
}

fn outage(lasts: Any<u64>, fault: Any<Fault>) -> Any<Outage> {
    fields!(Outage {
        from: prop_oneof![0..50_u64, 0..3_000_u64],
        lasts: lasts,
        fault: fault,
    })
}

fn script(weather: Weather) -> Any<Script> {
    let wild = weather.is_wild();
    let counted = [Verdict::Transient, Verdict::Refused, Verdict::Exhausted].map(Fault::Error);
    let poison = match weather {
        Weather::Poison => {
            let fault =
                prop_oneof![3 => one_of(counted), 1 => Just(Fault::Error(Verdict::Permanent))];
            vec((0..20_u64, fault), 0..=2).boxed()
        }
        Weather::Refusals => {
            let verdict = prop_oneof![5 => Just(Verdict::Permanent), 1 => Just(Verdict::Unknown)];
            vec((0..20_u64, verdict.prop_map(Fault::Error)), 0..=2).boxed()
        }
        _ if wild => vec((0..30_u64, fault()), 0..=2).boxed(),
        _ => just(Vec::new()),
    };
    let outage = match weather {
        Weather::Outages => maybe(true, 0.9, outage((1..20_000_u64).boxed(), one_of(counted))),
        Weather::Untuned => {
            let throttles = [None, Some(Duration::from_secs(2))].map(Verdict::Throttled);
            let fault = prop_oneof![one_of(counted), one_of(throttles.map(Fault::Error))];
            maybe(true, 0.9, outage((1..290_000_u64).boxed(), fault.boxed()))
        }
        _ => maybe(wild, 0.3, outage(one_of([40, 2_000, 100_000]), fault())),
    };
    let some = |most| 0..=if wild { most } else { 0 };
    fields!(Script {
        latency: one_of([0, 0, 1, 10, 300]),
        flaky: vec((one_of([2_u8, 10, 40]), fault()), some(2)),
        poison: poison,
        outage: outage,
        openings: vec(weighted(0.12, fault()), some(4)),
        closing: maybe(wild, 0.05, fault()),
    })
}

fn layer(repeats: Any<u32>) -> Any<Layer> {
    fields!(Layer {
        repeats: repeats,
        backoff: one_of([0, 5, 200]),
        jitter: one_of([Jitter::None, Jitter::Full, Jitter::Equal]),
    })
}

fn breaker(weather: Weather) -> Any<Breaker> {
    let (failures, max_pause) = match weather {
        // Room for the outage, and for the probes and backoffs that find its end.
        Weather::Outages => (1..6_u32, just(Some(60_000))),
        Weather::Poison => (3..6, one_of([Some(60_000), Some(5_000)])),
        _ => (1..6, maybe(true, 0.7, one_of([1_500, 60_000]))),
    };
    fields!(Breaker {
        failures: failures,
        by_rate: prop::bool::weighted(0.2),
        open_for: one_of([100, 1_000]),
        probes: 1..4_u32,
        close_after: 1..4_u32,
        max_pause: max_pause,
    })
}

fn node(weather: Weather, fate: Any<Fate>) -> Any<Node> {
    let temper = if weather.is_wild() {
        one_of([
            Temper::Obedient,
            Temper::Erratic,
            Temper::Erratic,
            Temper::Stubborn,
        ])
    } else {
        just(Temper::Obedient)
    };
    let policy = fields!(Policy {
        temper: temper,
        thinks_for: one_of([0, 0, 30]),
    });
    fields!(Node {
        script: script(weather),
        fate: fate,
        max_failures: maybe(weather.is_wild(), 0.1, 0..6_u64),
        node_retry: layer(one_of([0, 1, 3])),
        policy: weighted(0.2, policy),
        concurrency: one_of([1, 1, 1, 2, 3, 8, 70]),
        spacing: weighted(0.12, one_of([5_u64, 100])),
    })
}

fn dead_letter(weather: Weather) -> Any<Fate> {
    let sink = sink(weather.at_edges(), just(Fate::Fail));
    sink.prop_map(|it| Fate::DeadLetter(Box::new(it))).boxed()
}

fn fate(weather: Weather) -> Any<Fate> {
    prop_oneof![1 => Just(Fate::Fail), 1 => Just(Fate::Skip), 2 => dead_letter(weather)].boxed()
}

fn sink(weather: Weather, fate: Any<Fate>) -> Any<Sink> {
    let batch = fields!(Batch {
        size: one_of([1, 2, 7, 100]),
        linger: one_of([0, 20, 2_000]),
        split: any::<bool>(),
    });
    fields!(Sink {
        node: node(weather, fate),
        batch: weighted(0.5, batch),
    })
}

fn transform(weather: Weather) -> Any<Transform> {
    let (wild, own) = (weather.is_wild(), breaker(weather).prop_map(Guard::Own));
    let (guard, fate) = match weather {
        Weather::Outages => (own.boxed(), fate(weather)),
        Weather::Untuned => (just(Guard::Implied), dead_letter(weather)),
        Weather::Poison => (own.boxed(), dead_letter(weather)),
        _ => {
            let guard = prop_oneof![2 => Just(Guard::Implied), 1 => Just(Guard::Off), 2 => own, 1 => Just(Guard::Shared)];
            (guard.boxed(), fate(weather))
        }
    };
    let form = match wild {
        true => one_of([
            Form::Borrows,
            Form::Borrows,
            Form::Owns,
            Form::Blocking,
            Form::Reads,
            Form::Writes,
        ]),
        false => one_of([
            Form::Borrows,
            Form::Borrows,
            Form::Owns,
            Form::Blocking,
            Form::Reads,
        ]),
    };
    // The forms that an attribute makes are idempotent, and a plain function has no timeout.
    let possible = |mut it: Transform| {
        it.idempotent |= matches!(it.form, Form::Owns | Form::Blocking | Form::Reads);
        it.timeout.take_if(|_| it.form == Form::Blocking);
        it
    };
    let transform = fields!(Transform {
        form: form,
        node: node(weather, fate),
        retry: layer(one_of([0, 1, 3])),
        restart: layer(one_of([0, 0, 2, 20])),
        reset_after: weighted(0.3, 1..5_u64),
        guard: guard,
        timeout: maybe(wild, 0.4, one_of([8, 250, 5_000])),
        idempotent: maybe(wild, 0.25, Just(())).prop_map(|it| it.is_none()),
        ordered: prop::bool::weighted(0.6),
        slack: weighted(0.5, one_of([0_usize, 1, 5])),
    });
    transform.prop_map(possible).boxed()
}

fn step(weather: Weather) -> Any<Step> {
    prop_oneof![
        1 => maybe(weather == Weather::Foul, 0.2, 0..30_u64)
            .prop_map(|panics_at| Step::Map { panics_at }),
        1 => one_of([90, 50, 0]).prop_map(|keeps| Step::Filter { keeps }),
        1 => (1..4_u64).prop_map(|most| Step::Flatten { most }),
        1 => (1..6_usize, one_of([0, 20, 2_000]))
            .prop_map(|(size, linger)| Step::Batch { size, linger }),
        1 => maybe(!matches!(weather, Weather::Outages | Weather::Untuned | Weather::Poison), 0.5, one_of([3, 0, 1, 20]))
            .prop_map(|count| count.map_or(Step::Map { panics_at: None }, |count| Step::Take { count })),
        6 => transform(weather).prop_map(|it| Step::Transform(Box::new(it))),
    ]
    .boxed()
}

fn source(weather: Weather) -> Any<Source> {
    let foul = weather == Weather::Foul;
    let fails = (prop_oneof![Just(0), 0..40_u64], 1..3_usize, fault());
    fields!(Source {
        node: node(weather, fate(weather)),
        items: prop_oneof![2 => 0..12_u64, 4 => 0..50_u64, 1 => 0..200_u64],
        lull: one_of([0, 0, 4, 40, 1_200, 10_000]),
        malformed: maybe(foul, 0.3, Just(10)).prop_map(Option::unwrap_or_default),
        fails: maybe(foul, 0.25, fails),
        identities: any::<bool>(),
        ack_time: one_of([0, 0, 15]),
        ack_fails_at: maybe(foul, 0.05, 0..20_usize),
    })
}

fn stateful_node(weather: Weather) -> Any<Node> {
    node(weather.at_edges(), fate(weather))
}

fn aggregate(weather: Weather) -> Any<Aggregate> {
    let window = prop_oneof![
        Just((None, None)),
        (1..5_usize).prop_map(|count| (Some(count), None)),
        one_of([10, 1_000]).prop_map(|period| (None, Some(period))),
    ];
    let parts = (
        stateful_node(weather),
        one_of([1, 3, 7]),
        max_state(),
        window,
    );
    let aggregate = |(node, keys, max_state, (count, period))| Aggregate {
        node,
        keys,
        max_state,
        count,
        period,
    };
    parts.prop_map(aggregate).boxed()
}

/// Even the larger is low, since it keeps a join of joins from growing without end.
fn max_state() -> Any<usize> {
    prop_oneof![9 => Just(300), 1 => Just(6)].boxed()
}

fn meeting(weather: Weather) -> Any<Meeting> {
    let join = fields!(Join {
        node: stateful_node(weather),
        keys: one_of([13, 61]),
        max_state: max_state(),
        left: any::<bool>(),
    });
    prop_oneof![
        Just(Meeting::Merge),
        join.prop_map(|it| Meeting::Join(Box::new(it)))
    ]
    .boxed()
}

/// With `depth` 0, the steps form a chain.
fn steps(weather: Weather, depth: u32) -> Any<Vec<Step>> {
    let Some(depth) = depth.checked_sub(1) else {
        return vec(step(weather), 0..4).boxed();
    };
    let simple = || {
        prop_oneof![
            6 => step(weather),
            2 => aggregate(weather).prop_map(|it| Step::Aggregate(Box::new(it))),
        ]
    };
    let inner = || match depth {
        0 => vec(simple(), 0..2).boxed(),
        _ => prop_oneof![6 => vec(simple(), 0..3), 1 => steps(weather, depth)].boxed(),
    };
    let route = |leaky| Deal::Route { leaky };
    let fork = fields!(Fork {
        deal: prop_oneof![6 => Just(Deal::Broadcast), 4 => Just(route(false)), 1 => Just(route(weather.is_wild()))],
        branches: [inner(), inner()],
        ending: prop_oneof![
            meeting(weather).prop_map(ForkEnding::Meet),
            last_sink(weather).prop_map(|it| ForkEnding::Apart(Box::new(it))),
        ],
    });
    let step = prop_oneof![
        3 => simple(),
        3 => fork.prop_map(|it| Step::Fork(Box::new(it))),
        1 => (flow(weather, inner()), meeting(weather)).prop_map(|it| Step::Meet(Box::new(it))),
    ];
    vec(step, 1..3 + depth as usize).boxed()
}

fn flow(weather: Weather, steps: Any<Vec<Step>>) -> Any<Flow> {
    fields!(Flow {
        source: source(weather.at_edges()),
        steps: steps,
    })
}

fn last_sink(weather: Weather) -> Any<Sink> {
    let own = if weather == Weather::Mixed {
        Weather::Refusals
    } else {
        weather.at_edges()
    };
    sink(own, fate(weather))
}

fn stop() -> Any<Stop> {
    let at = || prop_oneof![0..5_u64, 0..300_u64, 0..8_000_u64];
    let grace = one_of([0, 100, 3_000, 600_000]);
    prop_oneof![
        6 => Just(Stop::Never),
        3 => (at(), grace).prop_map(|(at, grace)| Stop::Signal { at, grace }),
        1 => at().prop_map(|at| Stop::Drop { at }),
    ]
    .boxed()
}

pub(crate) fn chain(weather: Weather) -> Any<Case> {
    case(weather, 0)
}

pub(crate) fn graph(weather: Weather) -> Any<Case> {
    case(weather, 2)
}

fn case(weather: Weather, depth: u32) -> Any<Case> {
    let must_finish = matches!(
        weather,
        Weather::Outages | Weather::Untuned | Weather::Poison
    );
    fields!(Case {
        flow: flow(weather, steps(weather, depth)),
        sink: last_sink(weather),
        shared_breaker: breaker(weather),
        stop: if must_finish {
            just(Stop::Never)
        } else {
            stop()
        },
        resumes: Just(false),
        seed: any::<u64>().no_shrink(),
    })
}
