//! The settings of the three layers that repeat work.

use std::time::Duration;

use crate::resilience::{Backoff, Jitter, Schedule};

/// What was set for one layer. Anything else is inherited.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layer {
    pub(crate) repeats: Option<u32>,
    pub(crate) backoff: Option<Backoff>,
    pub(super) jitter: Option<Jitter>,
}

impl Layer {
    const UNSET: Self = Self {
        repeats: None,
        backoff: None,
        jitter: None,
    };

    fn over(self, earlier: Self) -> Self {
        Self {
            repeats: self.repeats.or(earlier.repeats),
            backoff: self.backoff.or(earlier.backoff),
            jitter: self.jitter.or(earlier.jitter),
        }
    }

    /// A layer that is named without a count repeats three times.
    pub(crate) const fn is_on(&self) -> bool {
        !matches!(self.repeats, Some(0))
    }

    pub(crate) fn schedule(self, first_delay: Duration, max_wait: Duration) -> Schedule {
        Schedule {
            max_wait,
            repeats: self.repeats.unwrap_or(3),
            backoff: self.backoff.unwrap_or(Backoff::exponential(first_delay)),
            jitter: self.jitter.unwrap_or(Jitter::Full),
        }
    }
}

/// Settings in which a later value replaces only the parts that it names.
pub(crate) trait Overlay: Copy {
    fn over(self, earlier: Self) -> Self;

    fn over_any(self, earlier: Option<Self>) -> Self {
        earlier.map_or(self, |earlier| self.over(earlier))
    }
}

macro_rules! layer {
    ($(#[$doc:meta])* $name:ident, $count:ident $(, $extra:ident)?) => {
        $(#[$doc])*
        ///
        /// Whatever is not set here keeps its earlier value. A plain count converts to this type.
        #[derive(Debug, Clone, Copy)]
        pub struct $name {
            pub(crate) layer: Layer,
            $(pub(crate) $extra: Option<u64>,)?
        }

        impl $name {
            /// The layer is on, and nothing else is set.
            pub const DEFAULT: Self = Self { layer: Layer::UNSET, $($extra: None,)? };

            /// The layer is off.
            pub const OFF: Self = Self::new(0);

            #[doc = concat!("Allows this many ", stringify!($count), " after the first attempt.")]
            pub const fn new($count: u32) -> Self {
                let mut options = Self::DEFAULT;
                options.layer.repeats = Some($count);
                options
            }

            /// The delay before each repeat.
            #[must_use]
            pub const fn backoff(mut self, backoff: Backoff) -> Self {
                self.layer.backoff = Some(backoff);
                self
            }

            /// How the delay is randomised.
            #[must_use]
            pub const fn jitter(mut self, jitter: Jitter) -> Self {
                self.layer.jitter = Some(jitter);
                self
            }
        }

        impl From<u32> for $name {
            fn from($count: u32) -> Self {
                Self::new($count)
            }
        }

        impl Overlay for $name {
            fn over(self, earlier: Self) -> Self {
                Self {
                    layer: self.layer.over(earlier.layer),
                    $($extra: self.$extra.or(earlier.$extra),)?
                }
            }
        }
    };
}

layer! {
    /// Repeats one item's call. Built in: 3 retries, exponential from 200 ms to 30 s, full jitter.
    ItemRetry, retries
}

layer! {
    /// Reopens a failed transform and resumes it at the first item with no outcome. Off unless
    /// set; then exponential from 1 s to 30 s, with full jitter.
    NodeRestart, restarts, reset_after
}

layer! {
    /// Repeats a node's setup while it has read nothing. Off unless set; then exponential from 1 s
    /// to 30 s, with full jitter.
    NodeRetry, retries
}

impl NodeRestart {
    /// The restarts are counted from zero again after this many outcomes; 10,000 unless set.
    #[must_use]
    pub const fn reset_after(mut self, outcomes: u64) -> Self {
        self.reset_after = Some(outcomes);
        self
    }
}
