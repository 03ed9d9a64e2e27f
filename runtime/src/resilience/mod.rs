//! The rules that nodes and edges share: when a call may start, how long it may take, and whether
//! it is made again.

mod backoff;
mod breaker;
mod event;
mod gate;
mod limiter;
mod meter;
mod note;
mod pace;
mod policy;
mod quota;
mod retry;
mod scope;
#[cfg(test)]
mod tests;
mod timeout;
mod write_guard;

pub(crate) use backoff::Schedule;
pub use backoff::{Backoff, Jitter};
pub use breaker::{Breaker, BreakerState, CircuitBreaker, WhenOpen};
pub(crate) use breaker::{Outcome, Permit, Status};
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub use event::EventKind;
pub(crate) use event::{Event, Recent};
pub(crate) use gate::{Denied, Gate, Waiter};
pub use limiter::{Rate, RateLimiter};
pub(crate) use note::Note;
pub(crate) use policy::{Answer, DynPolicy, Query, Question};
pub use policy::{
    ItemDecision, ItemFailure, NodeDecision, NodeFailure, Policy, RestartDecision, RestartFailure,
};
pub use quota::Quota;
pub(crate) use quota::{Charge, QuotaLimits};
pub(crate) use retry::{LONGEST_EDGE_WAIT, Retry, is_long_wait};
pub use scope::spawn;
pub(crate) use scope::{NodeScope, RecordIntent, Recording, Scope, for_no_item};
pub(crate) use timeout::Stopwatch;
pub(crate) use write_guard::{Relay, Write, Writes, with_expected_key};
