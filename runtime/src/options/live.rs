//! The options that can change while a node runs.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{Concurrency, Config, Defaults, Options, Settings};
use crate::resilience::{Quota, QuotaLimits, Rate};

/// The values of one node's options that can change while it runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Limits {
    pub(crate) concurrency: Concurrency,
    pub(crate) window: Option<usize>,
    pub(crate) rate: Option<Rate>,
    pub(crate) quota: QuotaLimits,
}

impl Limits {
    /// Takes from `new` each limit in which it differs from `old`, and keeps the others.
    pub(crate) fn changed(self, old: Self, new: Self) -> Self {
        fn pick<T: PartialEq>([now, old, new]: [T; 3]) -> T {
            if old == new { now } else { new }
        }
        let all = [self, old, new];
        Self {
            concurrency: pick(all.map(|it| it.concurrency)),
            window: pick(all.map(|it| it.window)),
            rate: pick(all.map(|it| it.rate)),
            quota: QuotaLimits {
                rates: [0, 1].map(|which| pick(all.map(|it| it.quota.rates[which]))),
                budget: pick(all.map(|it| it.quota.budget)),
            },
        }
    }
}

impl Settings {
    pub(crate) fn limits(&self) -> Limits {
        Limits {
            concurrency: self.options.calls(),
            window: self.options.window,
            rate: self.options.rate_limit,
            quota: self.quota.as_ref().map(Quota::limits).unwrap_or_default(),
        }
    }

    /// What the node would do with these options and limits in the place of its own.
    pub(crate) fn trying(
        &mut self,
        options: Options,
        limits: Limits,
        defaults: &Defaults,
    ) -> Result<Config, &'static str> {
        if self.quota.is_none() && limits.quota != QuotaLimits::default() {
            return Err("the program gives it no `quota`; set its `rate_limit`");
        }
        let own = std::mem::replace(&mut self.options, options.with(limits));
        let config = self.resolve(defaults);
        self.options = own;
        limits.quota.problem().map_or(config, Err)
    }

    /// A limiter or a quota may be shared, so it is told only what differs from `old`.
    pub(crate) fn set_limits(&mut self, old: Limits, new: Limits) {
        self.options = self.options.with(new);
        if let Some(limiter) = self.limiter.as_ref().filter(|_| new.rate != old.rate) {
            limiter.set_rate(new.rate);
        }
        if let Some(quota) = &self.quota {
            quota.set_limits(self.limits().changed(old, new).quota);
        }
    }
}

impl Options {
    pub(super) fn calls(&self) -> Concurrency {
        let (max, auto) = (self.concurrency, self.auto_concurrency);
        Concurrency { max, auto }
    }

    pub(crate) fn with(self, limits: Limits) -> Self {
        Self {
            concurrency: limits.concurrency.max,
            auto_concurrency: limits.concurrency.auto,
            window: limits.window,
            rate_limit: limits.rate,
            ..self
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Concurrency { max, auto }, [calls, units]) = (self.concurrency, self.quota.rates);
        write!(f, "concurrency {}{max}", if auto { "up to " } else { "" })?;
        for (name, rate) in [("rate", self.rate), ("calls", calls), ("units", units)] {
            rate.map_or(Ok(()), |rate| write!(f, ", {name} {rate}"))?;
        }
        (self.quota.budget).map_or(Ok(()), |budget| write!(f, ", budget {budget}"))
    }
}

/// The limits that a node's task reads for itself. Whoever changes them must wake it.
pub(crate) struct Live {
    /// Twice the number of calls, plus one for `auto`, so that one load reads both.
    concurrency: AtomicUsize,
    window: AtomicUsize,
    /// Several calls at once are known to be possible.
    pub(crate) can_fork: AtomicBool,
}

impl Live {
    pub(super) fn new(Concurrency { max, auto }: Concurrency, window: usize) -> Self {
        Self {
            concurrency: (2 * max + usize::from(auto)).into(),
            window: window.into(),
            can_fork: (max > 1).into(),
        }
    }

    #[inline]
    pub(crate) fn concurrency(&self) -> Concurrency {
        let both = self.concurrency.load(Relaxed);
        let (max, auto) = (both / 2, both % 2 == 1);
        Concurrency { max, auto }
    }

    /// The most items that a transform holds, or that wait for their key in a sink.
    #[inline]
    pub(crate) fn window(&self) -> usize {
        self.window.load(Relaxed)
    }

    pub(crate) fn set(&self, new: Self) {
        self.window.store(new.window.into_inner(), Relaxed);
        (self.concurrency).store(new.concurrency.into_inner(), Relaxed);
    }
}
