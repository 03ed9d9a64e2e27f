//! How often and for how long a call is tried, and what an attribute overrides of that.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::check::{Rule, first_problem, when};
use crate::identity::Identity;
use crate::resilience::{Backoff, Jitter, LONGEST_EDGE_WAIT, Schedule, Scope};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) schedule: Schedule,
    pub(crate) timeout: Option<Duration>,
    pub(super) deadline: Option<Duration>,
    pub(super) seed: Option<u64>,
}

/// What an `#[edge]` says itself. It is a constant, and is laid over the policy only once a call
/// has to wait or has failed.
#[derive(Debug, Clone, Copy)]
pub struct Overrides {
    pub(super) name: Option<&'static str>,
    retries: Option<u32>,
    backoff: Option<Backoff>,
    jitter: Option<Jitter>,
    timeout: Option<Option<Duration>>,
    deadline: Option<Option<Duration>>,
}

macro_rules! setters {
    ($($name:ident: $type:ty,)*) => {$(
        #[doc = concat!("Sets the option `", stringify!($name), "`.")]
        #[must_use]
        pub const fn $name(mut self, $name: $type) -> Self {
            self.$name = Some($name);
            self
        }
    )*};
}

impl Overrides {
    /// The count of retries that stands for no limit.
    pub const FOREVER: u32 = u32::MAX;

    /// Leaves everything to the policy.
    pub const NONE: Self = Self {
        name: None,
        retries: None,
        backoff: None,
        jitter: None,
        timeout: None,
        deadline: None,
    };

    setters! {
        name: &'static str,
        retries: u32,
        backoff: Backoff,
        jitter: Jitter,
        timeout: Option<Duration>,
        deadline: Option<Duration>,
    }

    pub(crate) const fn over(&self, mut limits: Limits) -> Limits {
        const fn lay<T: Copy>(over: Option<T>, under: &mut T) {
            if let Some(value) = over {
                *under = value;
            }
        }
        lay(self.retries, &mut limits.schedule.repeats);
        lay(self.backoff, &mut limits.schedule.backoff);
        lay(self.jitter, &mut limits.schedule.jitter);
        lay(self.timeout, &mut limits.timeout);
        lay(self.deadline, &mut limits.deadline);
        limits
    }

    /// Whether valid `limits` stay valid. All else about these was checked by the compiler.
    #[inline]
    pub(super) fn suit(&self, limits: &Limits) -> bool {
        self.retries != Some(Self::FOREVER) || self.deadline.unwrap_or(limits.deadline).is_some()
    }
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        schedule: Schedule {
            repeats: 3,
            backoff: Backoff::exponential(Duration::from_millis(50)),
            jitter: Jitter::Full,
            max_wait: LONGEST_EDGE_WAIT,
        },
        timeout: Some(Duration::from_secs(30)),
        deadline: None,
        seed: None,
    };

    /// What is wrong with `option`, if anything; `""` stands for every option.
    pub(crate) const fn problem(&self, option: &str) -> Option<&'static str> {
        first_problem(&self.rules(), option, &[])
    }

    const fn rules(&self) -> [Rule; 4] {
        [
            (
                "retries",
                when(
                    self.schedule.repeats == Overrides::FOREVER && self.deadline.is_none(),
                    "retrying for ever needs a `deadline`, or a service that never comes back would hang the run",
                ),
            ),
            ("backoff", self.schedule.backoff.problem()),
            (
                "timeout",
                when(
                    matches!(self.timeout, Some(Duration::ZERO)),
                    "a `timeout` of zero would end every attempt that has to wait; write a longer one, or turn it off",
                ),
            ),
            (
                "deadline",
                when(
                    matches!(self.deadline, Some(Duration::ZERO)),
                    "a `deadline` of zero would end every call that has to wait; write a longer one",
                ),
            ),
        ]
    }

    pub(super) fn random(&self, repeat: u32) -> u64 {
        let own = self.seed.map(|seed| Identity::from(seed).draw(0, repeat));
        let seeded = own.or_else(|| Scope::with(Scope::draw)?);
        seeded.unwrap_or_else(|| RandomState::new().hash_one(repeat))
    }
}
