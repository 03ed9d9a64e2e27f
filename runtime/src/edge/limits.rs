//! The part of a policy that an attribute can override.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use siphasher::sip::SipHasher13;

use crate::backoff::{Backoff, Jitter, Schedule};
use crate::options::check::{Rule, first_problem, when};

/// How often and for how long a call is tried.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub(super) schedule: Schedule,
    pub(super) timeout: Option<Duration>,
    pub(super) deadline: Option<Duration>,
    pub(super) seed: Option<u64>,
    /// Found when a value is set, so that a call has only to look.
    pub(super) invalid: Option<&'static str>,
}

macro_rules! setters {
    ($($name:ident: $type:ty => $($field:ident).+,)*) => {$(
        #[doc = concat!("Sets the option `", stringify!($name), "`.")]
        #[inline]
        #[must_use]
        pub const fn $name(mut self, $name: $type) -> Self {
            self.$($field).+ = $name;
            self.invalid = self.problem("");
            self
        }
    )*};
}

impl Limits {
    /// The count of retries that stands for no limit.
    pub const FOREVER: u32 = u32::MAX;

    /// What holds unless it is set.
    pub const DEFAULT: Self = Self {
        schedule: Schedule {
            repeats: 3,
            backoff: Backoff::exponential(Duration::from_millis(50)),
            jitter: Jitter::Full,
        },
        timeout: Some(Duration::from_secs(30)),
        deadline: None,
        seed: None,
        invalid: None,
    };

    setters! {
        retries: u32 => schedule.repeats,
        backoff: Backoff => schedule.backoff,
        jitter: Jitter => schedule.jitter,
        timeout: Option<Duration> => timeout,
        deadline: Option<Duration> => deadline,
    }

    /// What is wrong with `option`, if anything; `""` stands for every option.
    #[inline]
    pub const fn problem(&self, option: &str) -> Option<&'static str> {
        first_problem(&self.rules(), option, &[])
    }

    #[inline]
    const fn rules(&self) -> [Rule; 4] {
        [
            (
                "retries",
                when(
                    self.schedule.repeats == Self::FOREVER && self.deadline.is_none(),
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

    pub(super) fn delay(&self, repeat: u32) -> Duration {
        self.schedule.delay(repeat, || match self.seed {
            Some(seed) => SipHasher13::new_with_keys(seed, repeat.into()).hash(&[]),
            None => RandomState::new().hash_one(repeat),
        })
    }
}
