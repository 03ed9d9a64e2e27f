//! The one validation, for literals and constants at compile time and for other values at run time.

use super::Options;
use super::layers::Layer;
use crate::check::{Rule, first_problem, when};

/// More calls at once than this is a mistake, and would cost memory before it was noticed.
const MAX_CONCURRENCY: usize = 1_000_000;

/// `Option::and_then`, which is not yet `const`.
macro_rules! and_then {
    ($option:expr, |$value:pat_param| $then:expr) => {
        match $option {
            Some($value) => $then,
            _ => None,
        }
    };
}

const fn backoff_problem(layer: Layer) -> Option<&'static str> {
    and_then!(layer.backoff, |backoff| backoff.problem())
}

impl Options {
    /// What is wrong at or below the path `option`, if anything; `""` stands for every option.
    ///
    /// An expansion asks once for each option that was written, so that each error lands on its own
    /// tokens, and names in `except` the parts of a group that it asks about separately.
    pub const fn problem(&self, option: &str, except: &[&str]) -> Option<&'static str> {
        if let Some(problem) = first_problem(&self.rules(), option, except) {
            return Some(problem);
        }
        match self.circuit_breaker {
            Some(Some(breaker)) => first_problem(&breaker.rules(), option, except),
            _ => None,
        }
    }

    const fn rules(&self) -> [Rule; 19] {
        let timeout = and_then!(self.timeout, |timeout| timeout);
        [
            (
                "item_retry.backoff",
                and_then!(self.item_retry, |retry| backoff_problem(retry.layer)),
            ),
            (
                "node_restart.backoff",
                and_then!(self.node_restart, |restart| backoff_problem(restart.layer)),
            ),
            (
                "node_retry.backoff",
                and_then!(self.node_retry, |retry| backoff_problem(retry.layer)),
            ),
            (
                "node_restart.reset_after",
                and_then!(self.node_restart, |restart| when(
                    matches!(restart.reset_after, Some(0)),
                    "`reset_after` must be at least 1, or a node that can never succeed would restart for ever",
                )),
            ),
            (
                "timeout",
                when(
                    matches!(timeout, Some(timeout) if timeout.is_zero()),
                    "a `timeout` of zero would end every call that has to wait; write a longer one, or `timeout = off`",
                ),
            ),
            (
                "timeout",
                when(
                    timeout.is_some() && self.plain,
                    "a `timeout` cannot interrupt a plain function; make the function `async`",
                ),
            ),
            (
                "deadline",
                when(
                    matches!(self.deadline, Some(deadline) if deadline.is_zero()),
                    "a `deadline` of zero would leave no time for any call",
                ),
            ),
            (
                "max_bytes",
                when(
                    self.max_bytes == 0,
                    "`max_bytes` must be at least 1, or no item could be read",
                ),
            ),
            (
                "concurrency",
                when(
                    self.concurrency == 0,
                    "`concurrency` must be at least 1, or no call could start",
                ),
            ),
            (
                "concurrency",
                when(
                    self.concurrency > MAX_CONCURRENCY,
                    "`concurrency` can be at most 1,000,000",
                ),
            ),
            (
                "concurrency",
                when(
                    self.concurrency > 1 && self.exclusive,
                    "`concurrency` must be 1 on a function that takes `&mut` state; take `&` state with a lock or an atomic inside",
                ),
            ),
            (
                "window",
                when(
                    matches!(self.window, Some(0)),
                    "`window` must be at least 1, or no item could be read",
                ),
            ),
            (
                "window",
                when(
                    matches!(self.window, Some(window) if window < self.concurrency),
                    "`window` must be at least `concurrency`, since it holds the items whose calls are running",
                ),
            ),
            (
                "max_failures.share",
                when(
                    matches!(self.max_failures.share, Some((share, _)) if !(share >= 0.0 && share <= 1.0)),
                    "`share` is from 0 to 1; write 0.01 for one item in a hundred",
                ),
            ),
            (
                "rate_limit",
                and_then!(self.rate_limit, |rate| rate.problem()),
            ),
            (
                "batch",
                when(self.batch == 0, "`batch` must be at least 1 item"),
            ),
            (
                "count",
                when(
                    matches!(self.count, Some(0)),
                    "`count` must be at least 1 item",
                ),
            ),
            (
                "period",
                when(
                    matches!(self.period, Some(period) if period.is_zero()),
                    "`period` must be longer than zero, or no item could fall in it",
                ),
            ),
            (
                "max_state",
                when(
                    self.max_state == 0,
                    "`max_state` must be at least 1, or nothing could be held",
                ),
            ),
        ]
    }
}
