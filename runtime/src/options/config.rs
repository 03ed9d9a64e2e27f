//! Resolves what was written into what the engine does.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::live::Live;
use super::{
    Defaults, FailureAction, ItemRetry, MaxFailures, NodeRestart, NodeRetry, OnItemFailure, Options,
};
use crate::failure::Verdict;
use crate::resilience::{
    Breaker, CircuitBreaker, DynPolicy, Gate, Quota, RateLimiter, Schedule, WhenOpen,
};

/// A node's place in a pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It reads the input.
    Source,
    /// It turns one item into another, and can be called again.
    Transform,
    /// One of the pipeline's own steps, such as `map`.
    Step,
    /// It carries state from item to item: an aggregate, a join or `take`.
    Stateful,
    /// It writes items.
    Sink,
    /// It writes another node's dead letters.
    LetterSink,
}

/// Everything that was said about one node, including what cannot be a constant.
pub(crate) struct Settings {
    pub(crate) name: Cow<'static, str>,
    pub(crate) role: Role,
    pub(crate) options: Options,
    pub(crate) policy: Option<Arc<dyn DynPolicy>>,
    pub(crate) breaker: Option<Breaker>,
    pub(crate) limiter: Option<RateLimiter>,
    pub(crate) quota: Option<Quota>,
    /// The `Measures` of its items, if it has any.
    pub(crate) measures: Option<Box<dyn Any + Send>>,
    pub(crate) has_order: bool,
    /// What is wrong with its place in the pipeline.
    pub(crate) problem: Option<&'static str>,
    /// `on_item_failure = dead_letter`.
    pub(crate) dead_letters: bool,
    /// The item outlives a call: it is borrowed, or can be cloned.
    pub(crate) can_keep_item: bool,
    /// A source that is known to be of no use with a checkpoint.
    pub(crate) lacks_positions: bool,
    pub(crate) takes_batches: bool,
    /// A step whose results have other identities than its items.
    pub(crate) renames_items: bool,
    /// The `Codec` of its results, if they can be stored.
    pub(crate) codec: Option<Arc<dyn Any + Send + Sync>>,
}

/// A node's options with every default filled in. What its role cannot take is off.
pub(crate) struct Config {
    pub(crate) role: Role,
    pub(crate) item_retry: Schedule,
    pub(crate) node_restart: Schedule,
    pub(crate) reset_after: u64,
    pub(crate) node_retry: Schedule,
    pub(crate) gate: Gate,
    pub(crate) policy: Option<Arc<dyn DynPolicy>>,
    pub(crate) on_item_failure: FailureAction,
    /// It has a pausing breaker only because it sets items aside.
    pub(crate) implied_breaker: bool,
    pub(crate) max_failures: MaxFailures,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) idempotent: bool,
    pub(crate) remember: bool,
    /// A write that is made again by another run is no concern of the runtime's.
    pub(crate) at_least_once: bool,
    /// Its calls can make a write that must not be made twice, or a result to remember.
    pub(crate) may_need_journal: bool,
    pub(crate) codec: Option<Arc<dyn Any + Send + Sync>>,
    /// When the run started.
    pub(crate) concurrency: usize,
    pub(crate) auto_concurrency: bool,
    pub(crate) live: Live,
    pub(crate) blocking: bool,
    pub(crate) ordered: bool,
    pub(crate) max_bytes: u64,
    pub(crate) takes_batches: bool,
    pub(crate) batch: usize,
    pub(crate) linger: Duration,
    pub(crate) split: bool,
    pub(crate) count: Option<usize>,
    pub(crate) period: Option<Duration>,
    pub(crate) max_state: usize,
    pub(crate) left_join: bool,
    /// Some layer may need the item again after a call.
    pub(crate) keep_item: bool,
}

impl Settings {
    pub(crate) fn new(name: impl Into<Cow<'static, str>>, role: Role, options: Options) -> Self {
        Self {
            name: name.into(),
            role,
            options,
            policy: None,
            breaker: None,
            limiter: None,
            quota: None,
            measures: None,
            has_order: false,
            problem: None,
            dead_letters: false,
            can_keep_item: true,
            lacks_positions: false,
            takes_batches: false,
            renames_items: false,
            codec: None,
        }
    }

    pub(crate) fn step(name: &'static str) -> Self {
        Self::new(name, Role::Step, Options::DEFAULT)
    }

    pub(crate) fn renaming_items(mut self) -> Self {
        self.renames_items = true;
        self
    }

    pub(crate) fn resolve(&self, defaults: &Defaults) -> Result<Config, &'static str> {
        self.check()?;
        let options = self.options.over(&self.inheritable(defaults));
        let policy = self.policy.clone().or_else(|| defaults.policy.clone());
        let transform = self.role == Role::Transform;

        let built_in = if transform && self.can_keep_item {
            ItemRetry::DEFAULT
        } else {
            ItemRetry::OFF
        };
        let item_retry = options.item_retry.unwrap_or(built_in).layer;
        let node_restart = options.node_restart.unwrap_or(NodeRestart::OFF);
        let node_retry = options.node_retry.unwrap_or(NodeRetry::OFF).layer;
        let timeout = options.timeout.flatten();
        let max_wait = options.max_wait.unwrap_or(Duration::from_secs(90 * 60));
        let can_fail = !options.infallible || timeout.or(options.deadline).is_some();

        let sets_aside = self.dead_letters || options.on_item_failure == OnItemFailure::Skip;
        let implied_breaker = transform && sets_aside && options.circuit_breaker.is_none();
        // One bad item's retries, and a few more bad items, do not open it.
        let failures = item_retry.repeats.unwrap_or(3).saturating_add(2).max(8);
        let implied = (CircuitBreaker::DEFAULT.when_open(WhenOpen::Pause)).failures(failures);
        let breaker = (options.circuit_breaker.flatten()).or(implied_breaker.then_some(implied));
        let limiter = || RateLimiter::of(options.rate_limit, options.auto_concurrency);
        let has_calls = matches!(self.role, Role::Transform | Role::Sink | Role::LetterSink);

        let repeats = item_retry.is_on()
            || (implied_breaker && self.can_keep_item)
            || (transform && policy.is_some());
        let keep_item = can_fail && (repeats || self.needs_item(&options));
        // A letter has an id by which to know a repeat, and refusing one would only stop its node.
        let at_least_once = options.at_least_once || self.role == Role::LetterSink;
        let may_write = has_calls && (!options.idempotent || !options.plain || options.blocking);
        let in_calls = options.concurrency.saturating_mul(options.batch);
        let window = (options.concurrency * 64)
            .min(10_000)
            .max(in_calls.saturating_mul(if self.takes_batches { 2 } else { 1 }));
        let window = options.window.unwrap_or(window);
        Ok(Config {
            role: self.role,
            item_retry: item_retry.schedule(Duration::from_millis(200), max_wait),
            node_restart: node_restart
                .layer
                .schedule(Duration::from_secs(1), max_wait),
            reset_after: node_restart.reset_after.unwrap_or(10_000),
            node_retry: node_retry.schedule(Duration::from_secs(1), max_wait),
            gate: Gate {
                breaker: self.breaker.clone().or_else(|| breaker.map(Breaker::new)),
                limiter: (self.limiter.clone()).or_else(|| has_calls.then(limiter)),
                quota: self.quota.clone(),
            },
            policy,
            on_item_failure: match options.on_item_failure {
                _ if self.dead_letters => FailureAction::DeadLetter,
                OnItemFailure::Skip => FailureAction::Skip,
                OnItemFailure::Fail => FailureAction::Fail,
            },
            implied_breaker,
            max_failures: options.max_failures,
            auto_concurrency: options.auto_concurrency,
            timeout,
            deadline: options.deadline,
            idempotent: options.idempotent,
            remember: options.remember,
            at_least_once,
            may_need_journal: options.remember || (may_write && !at_least_once),
            codec: self.codec.clone(),
            concurrency: options.concurrency,
            blocking: options.blocking,
            // One key that is stuck must not hold back the results of the others.
            ordered: transform && options.ordered && !self.has_order,
            live: Live::new(options.calls(), window),
            max_bytes: options.max_bytes,
            takes_batches: self.takes_batches,
            batch: options.batch,
            linger: options.linger,
            split: options.split,
            count: options.count,
            period: options.period,
            max_state: options.max_state,
            left_join: options.left_join,
            keep_item,
        })
    }

    fn check(&self) -> Result<(), &'static str> {
        let options = &self.options;
        let problem = self
            .problem
            .or_else(|| self.quota.as_ref()?.limits().problem());
        if let Some(problem) = problem.or(options.problem("", &[])) {
            return Err(problem);
        }
        if self.role == Role::LetterSink && options.on_item_failure == OnItemFailure::Skip {
            return Err(
                "a dead-letter sink cannot skip, since the item would then be recorded nowhere; remove `on_item_failure = skip`",
            );
        }
        if !self.can_keep_item && self.needs_item(options) {
            return Err(
                "these options need the item again after a failed call, but the function consumes it; take it by reference, or make it `Clone`",
            );
        }
        Ok(())
    }

    fn needs_item(&self, options: &Options) -> bool {
        let breaker = options.circuit_breaker.flatten();
        self.dead_letters
            || options.split
            || options.item_retry.is_some_and(|retry| retry.layer.is_on())
            || (options.node_restart).is_some_and(|restart| restart.layer.is_on())
            || breaker.is_some_and(|breaker| breaker.pauses())
    }

    /// The defaults that this node can take.
    fn inheritable(&self, defaults: &Defaults) -> Options {
        let mut options = defaults.options;
        let transform = self.role == Role::Transform;
        if !transform || !self.can_keep_item {
            options.item_retry = None;
            options.node_restart = None;
            let pauses = (options.circuit_breaker.flatten()).is_some_and(|it| it.pauses());
            options.circuit_breaker.take_if(|_| !transform || pauses);
        }
        if !transform || self.options.plain {
            options.timeout = None;
        }
        options
    }
}

impl Config {
    /// Whether each call is itself a write that must not be made twice.
    pub(crate) fn writes(&self) -> bool {
        !self.idempotent || matches!(self.role, Role::Sink | Role::LetterSink)
    }

    /// Whether each call is a write that another run must not make again.
    pub(crate) fn writes_once(&self) -> bool {
        !self.idempotent && !self.at_least_once
    }

    /// Whether a batch's items may be needed after its call: by an option, to halve a batch that is too
    /// costly for its quota, or because the journal has entries for only some of them.
    pub(crate) fn may_call_again(&self) -> bool {
        self.keep_item || self.gate.quota.is_some() || self.writes_once()
    }

    /// Whether an item that failed with `verdict` may be skipped or dead-lettered.
    pub(crate) fn permits(&self, action: FailureAction, verdict: Verdict) -> bool {
        match (action, verdict) {
            (FailureAction::Fail, _) | (_, Verdict::Broken | Verdict::Fatal) => false,
            (FailureAction::DeadLetter, _) if self.on_item_failure != action => false,
            (_, Verdict::Unknown) => action == FailureAction::DeadLetter,
            (_, Verdict::Permanent | Verdict::Unusable) => true,
            // Other nodes have no breaker, so an outage would drain the whole input.
            _ => self.role == Role::Transform,
        }
    }
}
