//! Every option, once.

use crate::Kind::{self, Aggregate, Edge, Join, Sink, Source, Transform};

/// What an option takes after `=`, besides its [`Spec::words`](field@Spec::words).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing, `true` or `false`.
    Flag,
    /// `true` or `false`.
    Bool,
    /// A whole number.
    Count,
    /// A number.
    Float,
    /// A string such as `"200ms"`.
    Duration,
    /// A string such as `"50/s"`.
    Rate,
    /// Only its words.
    Word,
    /// A [`Curve`](super::Curve), or the user's function.
    Backoff,
    /// A string.
    Text,
    /// A path.
    Path,
    /// Any expression but a literal.
    Expr,
    /// Nothing, which turns it on with its defaults.
    Switch,
    /// Names of rules, in parentheses.
    Rules,
}

/// One option.
#[derive(Debug)]
pub struct Spec {
    /// Its name.
    pub name: &'static str,
    /// The attributes that take it. Empty for a part of another option.
    pub kinds: &'static [Kind],
    /// What it takes after `=`.
    pub shape: Shape,
    /// The bare words that it takes after `=`.
    pub words: &'static [&'static str],
    /// What it takes in parentheses. `name = 5` is short for the first of them.
    pub parts: &'static [Spec],
    /// Whether it shapes the expansion, and so cannot be a constant.
    pub(super) literal: bool,
    /// A typical value, as written after `=`.
    pub example: &'static str,
    /// What applies when it is not set.
    pub default: &'static str,
    /// What it does, in one line.
    pub doc: &'static str,
    /// What other tools call it.
    pub(super) aliases: &'static [&'static str],
}

impl Spec {
    /// The options that an attribute takes.
    pub fn of(kind: Kind) -> impl Iterator<Item = &'static Self> {
        OPTIONS
            .iter()
            .filter(move |spec| spec.kinds.contains(&kind))
    }

    /// The option with a typical value, as in `timeout = "2s"`.
    pub fn usage(&self) -> String {
        match self.shape {
            Shape::Flag | Shape::Switch => self.name.to_owned(),
            Shape::Rules => format!("{}({})", self.name, self.example),
            _ => format!("{} = {}", self.name, self.example),
        }
    }

    pub(super) const fn new(name: &'static str, shape: Shape, example: &'static str) -> Self {
        Self {
            name,
            kinds: &[],
            shape,
            words: &[],
            parts: &[],
            literal: false,
            example,
            default: "none",
            doc: "",
            aliases: &[],
        }
    }

    const fn on(self, kinds: &'static [Kind]) -> Self {
        Self { kinds, ..self }
    }

    const fn words(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    const fn parts(self, parts: &'static [Self]) -> Self {
        Self { parts, ..self }
    }

    const fn literal(self) -> Self {
        Self {
            literal: true,
            ..self
        }
    }

    pub(super) const fn default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    pub(super) const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub(super) const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

const NODES: &[Kind] = &[Source, Transform, Sink, Aggregate, Join];
const OFF: &[&str] = &["off"];

const RETRIES: Spec = Spec::new("retries", Shape::Count, "5")
    .default("3")
    .doc("How many times to try again after the first attempt.")
    .aliases(&[
        "retry",
        "max_retries",
        "max_times",
        "times",
        "attempts",
        "max_attempts",
        "max_retry_attempts",
        "retry_count",
        "tries",
        "item_retry",
    ]);

const BACKOFF: Spec = Spec::new(
    "backoff",
    Shape::Backoff,
    r#"exponential("200ms", max = "30s")"#,
)
.default(r#"exponential("1s", max = "30s")"#)
.doc("How long to wait before each repeat.")
.aliases(&[
    "delay",
    "retry_delay",
    "min_delay",
    "base_delay",
    "max_delay",
    "backoff_type",
    "wait",
]);

const JITTER: Spec = Spec::new("jitter", Shape::Word, "equal")
    .words(&["full", "equal", "none"])
    .default("full")
    .doc("How much of each wait is random: all of it, its second half, or none.")
    .aliases(&["use_jitter", "with_jitter", "randomize"]);

const TIMEOUT: Spec = Spec::new("timeout", Shape::Duration, r#""2s""#)
    .words(OFF)
    .doc("The longest that one attempt may take.")
    .aliases(&[
        "attempt_timeout",
        "item_timeout",
        "timeout_ms",
        "timeout_secs",
        "time_limit",
    ]);

const IDEMPOTENT: Spec = Spec::new("idempotent", Shape::Bool, "false")
    .literal()
    .doc("Whether a call that may have taken effect can be repeated.")
    .aliases(&["idempotency", "retry_safe"]);

const ITEM_RETRY: &[Spec] = &[
    RETRIES,
    BACKOFF.default(r#"exponential("200ms", max = "30s")"#),
    JITTER,
];

const NODE_RESTART: &[Spec] = &[
    Spec::new("restarts", Shape::Count, "3")
        .default("3")
        .doc("How many times to restart.")
        .aliases(&["retries", "max_restarts", "attempts", "max_attempts"]),
    BACKOFF,
    JITTER,
    Spec::new("reset_after", Shape::Count, "10000")
        .default("10000")
        .doc("How many outcomes since the last restart set the count back to zero."),
];

const CIRCUIT_BREAKER: &[Spec] = &[
    Spec::new("failures", Shape::Count, "5")
        .default("5")
        .doc("How many failures in a row open the breaker.")
        .aliases(&["threshold", "failure_threshold", "consecutive_failures"]),
    Spec::new("failure_rate", Shape::Float, "0.5")
        .doc("The share of failed calls in the sample that opens the breaker.")
        .aliases(&["failure_ratio", "failure_rate_threshold", "error_rate"]),
    Spec::new("min_calls", Shape::Count, "20")
        .default("20")
        .doc("How many calls the sample needs before `failure_rate` applies.")
        .aliases(&[
            "minimum_throughput",
            "minimum_calls",
            "minimum_number_of_calls",
        ]),
    Spec::new("sample", Shape::Duration, r#""30s""#)
        .default(r#""30s""#)
        .doc("How far back `failure_rate` looks.")
        .aliases(&[
            "sampling_duration",
            "sampling_window",
            "sliding_window",
            "window",
        ]),
    Spec::new("open_for", Shape::Duration, r#""30s""#)
        .default(r#""30s""#)
        .doc("How long the breaker stays open before it admits a probe.")
        .aliases(&[
            "break_duration",
            "open_duration",
            "cooldown",
            "reset_timeout",
        ]),
    Spec::new("probes", Shape::Count, "1")
        .default("1")
        .doc("How many trial calls may be in flight at once.")
        .aliases(&["half_open_calls", "half_open_max_attempts"]),
    Spec::new("close_after", Shape::Count, "1")
        .default("1")
        .doc("How many successful probes close the breaker.")
        .aliases(&["success_threshold", "successes"]),
    Spec::new("when_open", Shape::Word, "pause")
        .words(&["fail", "pause"])
        .default("fail")
        .doc("Whether an open breaker fails the node, or holds its items until the outage ends.")
        .aliases(&["on_open"]),
    Spec::new("max_pause", Shape::Duration, r#""5m""#)
        .default(r#""5m""#)
        .doc("The longest outage that `when_open = pause` waits out.")
        .aliases(&["max_wait"]),
];

const MAX_FAILURES: &[Spec] = &[
    Spec::new("total", Shape::Count, "1000")
        .words(OFF)
        .default("off")
        .doc("How many items may fail in the whole run."),
    Spec::new("in_a_row", Shape::Count, "100")
        .words(OFF)
        .default("100")
        .doc("How many items may fail in a row, not counting permanent failures.")
        .aliases(&["consecutive"]),
];

/// Every option. A name has two rows where its default depends on the attribute.
pub static OPTIONS: &[Spec] = &[
    Spec::new("item_retry", Shape::Count, "5")
        .on(&[Transform])
        .words(OFF)
        .parts(ITEM_RETRY)
        .default("3")
        .doc("Repeats one item's call after a failure that may pass.")
        .aliases(&["item_retries", "max_item_retries"]),
    Spec::new("node_restart", Shape::Count, "3")
        .on(&[Transform])
        .words(OFF)
        .parts(NODE_RESTART)
        .default("off")
        .doc("Reopens a failed node's resources, and resumes at the first item with no outcome.")
        .aliases(&["restart", "max_node_restart_attempts"]),
    Spec::new("circuit_breaker", Shape::Switch, "")
        .on(&[Transform])
        .words(OFF)
        .parts(CIRCUIT_BREAKER)
        .default("off")
        .doc("Stops calling a dependency that keeps failing.")
        .aliases(&["breaker", "circuit"]),
    Spec::new("node_retry", Shape::Count, "3")
        .on(NODES)
        .words(OFF)
        .parts(&[RETRIES, BACKOFF, JITTER])
        .default("off")
        .doc("Repeats a node's setup, while it has read nothing.")
        .aliases(&["node_retries", "setup_retry", "connect_retries"]),
    Spec::new("on_item_failure", Shape::Word, "dead_letter")
        .on(NODES)
        .words(&["fail", "skip", "dead_letter"])
        .literal()
        .default("fail")
        .doc("What becomes of an item that has failed for good.")
        .aliases(&[
            "dlq",
            "dead_letters",
            "dead_letter_queue",
            "on_error",
            "on_failure",
            "continue_on_error",
            "skip_errors",
        ]),
    Spec::new("max_failures", Shape::Count, "1000")
        .on(NODES)
        .parts(MAX_FAILURES)
        .default("100 in a row")
        .doc("How many skips and dead letters are allowed before the node fails.")
        .aliases(&["max_errors", "skip_limit", "error_limit"]),
    TIMEOUT.on(&[Transform]).default("off"),
    IDEMPOTENT.on(&[Transform]).default("true"),
    Spec::new("concurrency", Shape::Count, "32")
        .on(&[Transform, Sink])
        .default("1")
        .doc("How many calls may be in flight at once.")
        .aliases(&[
            "parallelism",
            "parallel",
            "workers",
            "max_concurrency",
            "concurrency_limit",
            "max_degree_of_parallelism",
            "max_in_flight",
            "buffered",
            "bulkhead",
        ]),
    Spec::new("rate_limit", Shape::Rate, r#""50/s""#)
        .on(&[Transform, Sink])
        .doc("How many attempts may start in a period, retries included.")
        .aliases(&["rate", "throttle", "rate_limiter", "rps", "qps"]),
    Spec::new("blocking", Shape::Flag, "true")
        .on(&[Transform, Sink])
        .literal()
        .default("false")
        .doc("Runs a plain `fn` on the blocking pool.")
        .aliases(&["spawn_blocking", "sync"]),
    Spec::new("ordered", Shape::Bool, "false")
        .on(&[Transform])
        .default("true")
        .doc("Whether concurrent results leave in the order that their items came.")
        .aliases(&[
            "unordered",
            "preserve_order",
            "preserve_ordering",
            "buffer_unordered",
        ]),
    Spec::new("window", Shape::Count, "4096")
        .on(&[Transform])
        .default("64 × concurrency, at most 10000, at least concurrency")
        .doc("The most items held between reading and delivery.")
        .aliases(&[
            "buffer",
            "buffer_size",
            "capacity",
            "max_queue_length",
            "max_replay_window",
        ]),
    Spec::new("batch", Shape::Count, "500")
        .on(&[Sink])
        .default("one item")
        .doc("The most items in one call.")
        .aliases(&["batch_size", "max_batch_size", "chunks", "chunk_size"]),
    Spec::new("linger", Shape::Duration, r#""100ms""#)
        .on(&[Sink])
        .default(r#""100ms""#)
        .doc("How long a batch that is not full waits for more items.")
        .aliases(&["linger_ms", "batch_timeout", "flush_interval"]),
    Spec::new("split", Shape::Flag, "true")
        .on(&[Sink])
        .literal()
        .default("false")
        .doc("Declares the write atomic, so that a batch that fails permanently is bisected.")
        .aliases(&["bisect", "bisect_on_error"]),
    Spec::new("count", Shape::Count, "100")
        .on(&[Aggregate])
        .doc("Closes a key's window after this many of its items.")
        .aliases(&["window", "window_size", "count_window"]),
    Spec::new("period", Shape::Duration, r#""1m""#)
        .on(&[Aggregate])
        .doc("Closes every key's window each time that this much time has passed.")
        .aliases(&["every", "interval", "time_window", "tumbling"]),
    Spec::new("max_state", Shape::Count, "1000000")
        .on(&[Aggregate, Join])
        .default("1000000")
        .doc("The most keys and items that the node may hold before it fails.")
        .aliases(&["max_keys", "max_items", "max_groups"]),
    IDEMPOTENT.on(&[Edge]).default("required"),
    RETRIES.on(&[Edge]).words(&["forever"]),
    BACKOFF.on(&[Edge]).default(r#"exponential("50ms")"#),
    JITTER.on(&[Edge]),
    TIMEOUT.on(&[Edge]).default(r#""30s""#),
    Spec::new("deadline", Shape::Duration, r#""10m""#)
        .on(&[Edge])
        .doc("The longest that a call may take, with all its attempts and waits.")
        .aliases(&["total_timeout", "total_delay", "max_elapsed_time"]),
    Spec::new("using", Shape::Expr, "self.edge")
        .on(&[Edge])
        .doc("A shared value with a breaker, a limiter and a retry budget.")
        .aliases(&["budget", "retry_budget"]),
    Spec::new("classifier", Shape::Expr, "classify")
        .on(Kind::ALL)
        .doc("A `fn(&E) -> Option<Verdict>` that is asked before the built-in rules.")
        .aliases(&[
            "classify",
            "when",
            "retry_if",
            "retry_on",
            "should_retry",
            "should_handle",
        ]),
    Spec::new("policy", Shape::Expr, "MyPolicy")
        .on(NODES)
        .default("follows the options")
        .doc("A `Policy` that makes the decision at each layer.")
        .aliases(&["retry_policy", "resilience_policy", "error_handler"]),
    Spec::new("name", Shape::Text, r#""price""#)
        .on(Kind::ALL)
        .default("the function's name")
        .doc("The name in reports, events and errors.")
        .aliases(&["id", "label"]),
    Spec::new("allow", Shape::Rules, "blocking_call")
        .on(Kind::ALL)
        .literal()
        .doc("Silences lint rules for this function.")
        .aliases(&["expect", "suppress"]),
    Spec::new("crate", Shape::Path, "my_facade::steadline")
        .on(Kind::ALL)
        .default("::steadline")
        .doc("Where to find Steadline, if it is renamed or re-exported.")
        .aliases(&["krate", "crate_path"]),
];
