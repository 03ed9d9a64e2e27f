//! Lays what an operator has written over a node's own options.

use steadline_syntax::Kind;
use steadline_syntax::options::outside::Assignment;
use steadline_syntax::options::{Curve, Opt, Value};

use super::layers::Layer;
use super::{
    Concurrency, Defaults, ItemRetry, Limits, NodeRestart, NodeRetry, OnItemFailure, Options, Role,
    Settings,
};
use crate::resilience::{Backoff, CircuitBreaker, Jitter, Rate, WhenOpen};

/// A node's options, with some assignments made.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub(crate) options: Options,
    pub(crate) limits: Limits,
    pub(crate) sets_breaker: bool,
}

impl Role {
    pub(crate) fn kind(self) -> Option<Kind> {
        Some(match self {
            Self::Source => Kind::Source,
            Self::Transform => Kind::Transform,
            Self::Stateful => Kind::Aggregate,
            Self::Sink | Self::LetterSink => Kind::Sink,
            Self::Step => return None,
        })
    }
}

impl Wanted {
    pub(crate) fn by(node: &Settings) -> Self {
        Self {
            options: node.options,
            limits: node.limits(),
            sets_breaker: false,
        }
    }

    /// Makes the assignments, and checks the result as a run does.
    pub(crate) fn with(
        mut self,
        mut assignments: Vec<&Assignment>,
        node: &mut Settings,
        defaults: &Defaults,
    ) -> Result<Self, String> {
        // Other options decide which breaker the node has, and so what these parts change.
        assignments.sort_by_key(|it| it.option == Opt::CircuitBreaker);
        let blame = |it: &Assignment, problem| format!("{}: {problem}", it.place);
        for it in &assignments {
            (self.assign(it, node, defaults)).map_err(|problem| blame(it, problem))?;
        }
        let options = self.options.with(self.limits);
        let cause =
            (assignments.iter()).rfind(|it| options.problem(it.option.name(), &[]).is_some());
        match (
            node.trying(self.options, self.limits, defaults),
            cause.or(assignments.last()),
        ) {
            (Err(problem), Some(cause)) => Err(blame(cause, problem)),
            _ => Ok(self),
        }
    }

    fn assign(
        &mut self,
        Assignment {
            option,
            part,
            value,
            ..
        }: &Assignment,
        node: &mut Settings,
        defaults: &Defaults,
    ) -> Result<(), &'static str> {
        let (options, limits) = (&mut self.options, &mut self.limits);
        // Where a count may be `off`, that means no limit.
        let count = value.count().map_or(u64::MAX, u64::from);
        let (size, time, number) = (count as usize, value.duration(), value.float());
        let rate = match *value {
            Value::Rate { count, per } => Some(Rate::new(count, per)),
            _ => None,
        };
        let failures = &mut options.max_failures;
        match (option, part) {
            (Opt::Concurrency, _) => {
                limits.concurrency = match value {
                    Value::Auto(parts) => (parts.value(Opt::Max).and_then(Value::count))
                        .map_or(Concurrency::AUTO, |max| Concurrency::auto(max as usize)),
                    _ => size.into(),
                }
            }
            (Opt::RateLimit, _) => limits.rate = rate,
            (Opt::Window, _) => limits.window = Some(size),
            (_, Some(Opt::Calls)) => limits.quota.rates[0] = rate,
            (_, Some(Opt::Units)) => limits.quota.rates[1] = rate,
            (_, Some(Opt::Budget)) => limits.quota.budget = number.map(|it| it as u64),
            (Opt::NodeRestart, _) => {
                let restart = options.node_restart.get_or_insert(NodeRestart::DEFAULT);
                match part {
                    Some(Opt::ResetAfter) => restart.reset_after = Some(count),
                    _ => restart.layer.assign(value),
                }
            }
            (Opt::ItemRetry, _) => {
                (options.item_retry.get_or_insert(ItemRetry::DEFAULT).layer).assign(value)
            }
            (Opt::NodeRetry, _) => {
                (options.node_retry.get_or_insert(NodeRetry::DEFAULT).layer).assign(value)
            }
            (Opt::CircuitBreaker, _) => {
                let implied = node.trying(*options, *limits, defaults).ok();
                let implied = implied.and_then(|it| Some(*it.gate.breaker?.options()));
                let breaker = options.circuit_breaker.flatten().or(implied);
                let breaker = breaker
                    .unwrap_or(CircuitBreaker::DEFAULT)
                    .with(*part, value);
                options.circuit_breaker = Some(Some(breaker).filter(|_| !value.is_off()));
                self.sets_breaker = true;
            }
            (Opt::OnItemFailure, _) if node.dead_letters != value.is_word("dead_letter") => {
                return Err("only the program can give a node a dead-letter sink, or take it away");
            }
            (Opt::OnItemFailure, _) if value.is_word("skip") => {
                options.on_item_failure = OnItemFailure::Skip
            }
            (Opt::OnItemFailure, _) => options.on_item_failure = OnItemFailure::Fail,
            (_, Some(Opt::Total)) => failures.total = Some(count),
            (_, Some(Opt::InARow)) => failures.in_a_row = Some(count),
            (_, Some(Opt::Share)) => {
                failures.share.get_or_insert_default().0 = number.unwrap_or_default()
            }
            (_, Some(Opt::After)) => failures.share.get_or_insert_default().1 = count,
            (Opt::MaxWait, _) => options.max_wait = time,
            (Opt::Timeout, _) => options.timeout = Some(time),
            (Opt::Deadline, _) => options.deadline = time,
            (Opt::Batch | Opt::Linger, _) if !node.takes_batches => {
                return Err("its function takes one item at a time, and no batch");
            }
            (Opt::Batch, _) => options.batch = size,
            (Opt::Linger, _) => options.linger = time.unwrap_or_default(),
            (Opt::MaxBytes, _) => options.max_bytes = count,
            (Opt::MaxState, _) => options.max_state = size,
            _ => return Err("only the program can set this"),
        }
        Ok(())
    }
}

impl Layer {
    /// Each of its parts has another kind of value.
    fn assign(&mut self, value: &Value) {
        match value {
            Value::Backoff(written) => {
                let part = |name| written.parts.value(name);
                let first = written
                    .curve
                    .parts()
                    .first()
                    .and_then(|it| part(it.opt)?.duration());
                let mut backoff = first.map_or(
                    Backoff::none(),
                    match written.curve {
                        Curve::Exponential => Backoff::exponential,
                        Curve::Linear => Backoff::linear,
                        Curve::Constant | Curve::None => Backoff::constant,
                    },
                );
                backoff = part(Opt::Factor)
                    .and_then(Value::float)
                    .map_or(backoff, |it| backoff.factor(it));
                backoff = part(Opt::Max)
                    .and_then(Value::duration)
                    .map_or(backoff, |it| backoff.max(it));
                self.backoff = Some(backoff);
            }
            Value::Word("equal") => self.jitter = Some(Jitter::Equal),
            Value::Word("none") => self.jitter = Some(Jitter::None),
            Value::Word(_) => self.jitter = Some(Jitter::Full),
            _ => self.repeats = value.count(),
        }
    }
}

impl CircuitBreaker {
    fn with(self, part: Option<Opt>, value: &Value) -> Self {
        match (part, value) {
            (Some(Opt::Failures), &Value::Count(it)) => self.failures(it),
            (Some(Opt::MinCalls), &Value::Count(it)) => self.min_calls(it),
            (Some(Opt::Probes), &Value::Count(it)) => self.probes(it),
            (Some(Opt::CloseAfter), &Value::Count(it)) => self.close_after(it),
            (Some(Opt::FailureRate), &Value::Float(it)) => self.failure_rate(it),
            (Some(Opt::Sample), &Value::Duration(it)) => self.sample(it),
            (Some(Opt::OpenFor), &Value::Duration(it)) => self.open_for(it),
            (Some(Opt::MaxPause), &Value::Duration(it)) => self.max_pause(it),
            (Some(Opt::WhenOpen), Value::Word("pause")) => self.when_open(WhenOpen::Pause),
            (Some(Opt::WhenOpen), _) => self.when_open(WhenOpen::Fail),
            _ => self,
        }
    }
}
