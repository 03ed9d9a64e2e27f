//! Every option, once.

use super::spec::{Field, Need, Shape, Spec};
use crate::Kind::{self, Aggregate, Edge, Join, Sink, Source, Transform};

macro_rules! names {
    ($($variant:ident = $name:literal,)*) => {
        /// An option, or a part of one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Opt {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Opt {
            /// Its name, as written.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

names! {
    After = "after",
    Allow = "allow",
    AtLeastOnce = "at_least_once",
    Backoff = "backoff",
    Base = "base",
    Batch = "batch",
    Blocking = "blocking",
    Budget = "budget",
    Bytes = "bytes",
    Calls = "calls",
    CircuitBreaker = "circuit_breaker",
    Classifier = "classifier",
    CloseAfter = "close_after",
    Concurrency = "concurrency",
    Cost = "cost",
    Count = "count",
    Crate = "crate",
    Deadline = "deadline",
    Delay = "delay",
    Factor = "factor",
    FailureRate = "failure_rate",
    Failures = "failures",
    Idempotent = "idempotent",
    InARow = "in_a_row",
    ItemRetry = "item_retry",
    Jitter = "jitter",
    Linger = "linger",
    Max = "max",
    MaxBytes = "max_bytes",
    MaxFailures = "max_failures",
    MaxPause = "max_pause",
    MaxState = "max_state",
    MaxWait = "max_wait",
    MinCalls = "min_calls",
    Name = "name",
    NodeRestart = "node_restart",
    NodeRetry = "node_retry",
    OnItemFailure = "on_item_failure",
    OpenFor = "open_for",
    OrderBy = "order_by",
    Ordered = "ordered",
    Period = "period",
    Policy = "policy",
    Probes = "probes",
    Quota = "quota",
    RateLimit = "rate_limit",
    Remember = "remember",
    ResetAfter = "reset_after",
    Restarts = "restarts",
    Retries = "retries",
    Sample = "sample",
    Share = "share",
    Split = "split",
    Step = "step",
    Timeout = "timeout",
    Total = "total",
    Units = "units",
    Using = "using",
    WhenOpen = "when_open",
    Window = "window",
}

const NODES: &[Kind] = &[Source, Transform, Sink, Aggregate, Join];
const OFF: &[&str] = &["off"];

const RETRIES: Spec = Spec::new(Opt::Retries, Shape::Count, "5")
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
    Opt::Backoff,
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

const JITTER: Spec = Spec::new(Opt::Jitter, Shape::Word, "equal")
    .words(&["full", "equal", "none"])
    .default("full")
    .doc("How much of each wait is random: all of it, its second half, or none.")
    .aliases(&["use_jitter", "with_jitter", "randomize"]);

const TIMEOUT: Spec = Spec::new(Opt::Timeout, Shape::Duration, r#""2s""#)
    .words(OFF)
    .doc("The longest that one attempt may take.")
    .aliases(&[
        "attempt_timeout",
        "item_timeout",
        "timeout_ms",
        "timeout_secs",
        "time_limit",
    ]);

const IDEMPOTENT: Spec = Spec::new(Opt::Idempotent, Shape::Bool, "false")
    .literal()
    .doc("Whether a call that may have taken effect can be repeated.")
    .aliases(&["idempotency", "retry_safe"]);

const ITEM_RETRY: &[Spec] = &[
    RETRIES,
    BACKOFF.default(r#"exponential("200ms", max = "30s")"#),
    JITTER,
];

const NODE_RESTART: &[Spec] = &[
    Spec::new(Opt::Restarts, Shape::Count, "3")
        .default("3")
        .doc("How many times to restart.")
        .aliases(&["retries", "max_restarts", "attempts", "max_attempts"]),
    BACKOFF,
    JITTER,
    Spec::new(Opt::ResetAfter, Shape::Count, "10000")
        .integer("u64")
        .default("10000")
        .doc("How many outcomes since the last restart set the count back to zero."),
];

const CIRCUIT_BREAKER: &[Spec] = &[
    Spec::new(Opt::Failures, Shape::Count, "5")
        .default("5")
        .doc("How many failures in a row open the breaker.")
        .aliases(&["threshold", "failure_threshold", "consecutive_failures"]),
    Spec::new(Opt::FailureRate, Shape::Float, "0.5")
        .doc("The share of failed calls in the sample that opens the breaker.")
        .aliases(&["failure_ratio", "failure_rate_threshold", "error_rate"]),
    Spec::new(Opt::MinCalls, Shape::Count, "20")
        .default("20")
        .doc("How many calls the sample needs before `failure_rate` applies.")
        .aliases(&[
            "minimum_throughput",
            "minimum_calls",
            "minimum_number_of_calls",
        ]),
    Spec::new(Opt::Sample, Shape::Duration, r#""30s""#)
        .default(r#""30s""#)
        .doc("How far back `failure_rate` looks.")
        .aliases(&[
            "sampling_duration",
            "sampling_window",
            "sliding_window",
            "window",
        ]),
    Spec::new(Opt::OpenFor, Shape::Duration, r#""30s""#)
        .default(r#""30s""#)
        .doc("How long the breaker stays open before it admits a probe. If this is not set, a pausing breaker waits 100 ms at first, and longer each time, up to the default.")
        .aliases(&[
            "break_duration",
            "open_duration",
            "cooldown",
            "reset_timeout",
        ]),
    Spec::new(Opt::Probes, Shape::Count, "1")
        .default("1")
        .doc("How many trial calls may be in flight at once.")
        .aliases(&["half_open_calls", "half_open_max_attempts"]),
    Spec::new(Opt::CloseAfter, Shape::Count, "1")
        .default("1")
        .doc("How many successful probes close the breaker.")
        .aliases(&["success_threshold", "successes"]),
    Spec::new(Opt::WhenOpen, Shape::Word, "pause")
        .words(&["fail", "pause"])
        .default("fail")
        .doc("Whether an open breaker fails the node, or holds its items until the outage ends.")
        .aliases(&["on_open"]),
    Spec::new(Opt::MaxPause, Shape::Duration, r#""5m""#)
        .default(r#""5m""#)
        .doc("The longest outage that `when_open = pause` waits out.")
        .aliases(&["max_wait"]),
];

const MAX_FAILURES: &[Spec] = &[
    Spec::new(Opt::Total, Shape::Count, "1000")
        .integer("u64")
        .words(OFF)
        .default("off")
        .doc("How many items may fail in the whole job."),
    Spec::new(Opt::InARow, Shape::Count, "100")
        .integer("u64")
        .words(OFF)
        .default("100")
        .doc("How many items may fail with no success between them.")
        .aliases(&["consecutive"]),
    Spec::new(Opt::Share, Shape::Float, "0.01")
        .doc("The share of the items that may fail, from 0 to 1. It needs `after`.")
        .aliases(&["ratio", "fraction", "percent"]),
    Spec::new(Opt::After, Shape::Count, "1000")
        .integer("u64")
        .doc("How many items have an outcome before `share` applies."),
];

/// The one argument of `auto(…)`.
pub const AUTO_MAX: Spec = Spec::new(Opt::Max, Shape::Count, "64")
    .integer("usize")
    .default("256")
    .aliases(&["limit", "up_to", "maximum"]);

/// Every option. A name has two rows where its default depends on the attribute.
pub static OPTIONS: &[Spec] = &[
    Spec::new(Opt::ItemRetry, Shape::Count, "5")
        .needs(Need::Failure)
        .field(Field::Optional)
        .on(&[Transform])
        .words(OFF)
        .parts(ITEM_RETRY)
        .default("3")
        .doc("Repeats one item's call after a temporary failure.")
        .aliases(&["item_retries", "max_item_retries"]),
    Spec::new(Opt::NodeRestart, Shape::Count, "3")
        .needs(Need::Failure)
        .field(Field::Optional)
        .on(&[Transform])
        .words(OFF)
        .parts(NODE_RESTART)
        .default("off")
        .doc("Reopens a failed node's resources, and resumes at the first item with no outcome.")
        .aliases(&["restart", "max_node_restart_attempts"]),
    Spec::new(Opt::CircuitBreaker, Shape::Switch, "")
        .needs(Need::Failure)
        .field(Field::Switchable)
        .on(&[Transform])
        .words(OFF)
        .parts(CIRCUIT_BREAKER)
        .default("off")
        .doc("Stops calling a dependency that keeps failing. Unless it is set, `skip` and `dead_letter` bring one that pauses.")
        .aliases(&["breaker", "circuit"]),
    Spec::new(Opt::NodeRetry, Shape::Count, "3")
        .needs(Need::Failure)
        .field(Field::Optional)
        .on(NODES)
        .words(OFF)
        .parts(&[RETRIES, BACKOFF, JITTER])
        .default("off")
        .doc("Repeats a node's setup, while it has read nothing.")
        .aliases(&["node_retries", "setup_retry", "connect_retries"]),
    Spec::new(Opt::OnItemFailure, Shape::Word, "dead_letter")
        .needs(Need::Failure)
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
    Spec::new(Opt::MaxFailures, Shape::Count, "1000")
        .needs(Need::Failure)
        .on(NODES)
        .parts(MAX_FAILURES)
        .default("100 in a row")
        .doc("How many skips and dead letters are allowed before the node fails.")
        .aliases(&["max_errors", "skip_limit", "error_limit"]),
    Spec::new(Opt::MaxWait, Shape::Duration, r#""10m""#)
        .needs(Need::Failure)
        .field(Field::Optional)
        .on(NODES)
        .default(r#""90m""#)
        .doc("The longest wait that the node obeys when its service names one.")
        .aliases(&["max_retry_after"]),
    TIMEOUT
        .on(&[Transform])
        .needs(Need::Async)
        .field(Field::Switchable)
        .default("off"),
    Spec::new(Opt::Deadline, Shape::Duration, r#""30s""#)
        .field(Field::Optional)
        .on(&[Transform])
        .doc("The longest from an item's first call to its outcome, with all its attempts and waits.")
        .aliases(&["total_timeout", "item_deadline", "max_elapsed_time"]),
    IDEMPOTENT.on(&[Transform, Sink]).default("true"),
    Spec::new(Opt::AtLeastOnce, Shape::Flag, "true")
        .on(NODES)
        .literal()
        .default("false")
        .doc("Accepts that a crash can have a write made twice.")
        .aliases(&["allow_duplicates"]),
    Spec::new(Opt::Remember, Shape::Flag, "true")
        .on(&[Transform])
        .literal()
        .default("false")
        .doc("Stores each result, so that a resume or a redelivery does not pay for it again.")
        .aliases(&["cache", "cached", "memoize", "memoise", "durable"]),
    Spec::new(Opt::Concurrency, Shape::Count, "32")
        .needs(Need::SharedState)
        .integer("usize")
        .on(&[Transform, Sink])
        .words(&["auto"])
        .default("1")
        .doc("How many calls may be in flight at once. `auto` finds the number, up to 256 or `auto(max = n)`.")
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
    Spec::new(Opt::RateLimit, Shape::Rate, r#""50/s""#)
        .field(Field::Optional)
        .on(&[Transform, Sink])
        .doc("How many attempts may start in a period, retries included.")
        .aliases(&["rate", "throttle", "rate_limiter", "rps", "qps"]),
    Spec::new(Opt::Quota, Shape::Expr, "self.quota.clone()")
        .field(Field::Absent)
        .on(&[Transform, Sink])
        .doc("A `Quota` of calls and units, which other nodes may share.")
        .aliases(&["budget"]),
    Spec::new(Opt::Cost, Shape::OfItem, "tokens")
        .field(Field::Absent)
        .on(&[Transform, Sink])
        .default("1 for each item")
        .doc("A `fn(&T) -> u64` that estimates how many units of the quota an item uses.")
        .aliases(&["weight", "tokens", "units"]),
    Spec::new(Opt::OrderBy, Shape::OfItem, "customer")
        .field(Field::Absent)
        .on(&[Transform, Sink])
        .doc("A `fn(&T) -> K`. Items with one key are called one at a time, and in order.")
        .aliases(&["key", "key_by", "partition_by", "partition_key", "ordered_by", "group_by"]),
    Spec::new(Opt::Blocking, Shape::Flag, "true")
        .needs(Need::PlainFn)
        .on(&[Transform, Sink])
        .literal()
        .default("false")
        .doc("Runs a plain `fn` on the blocking pool.")
        .aliases(&["spawn_blocking", "sync"]),
    Spec::new(Opt::Ordered, Shape::Bool, "false")
        .needs(Need::NoKey)
        .on(&[Transform])
        .default("true")
        .doc("Whether concurrent results leave in the order that their items came.")
        .aliases(&[
            "unordered",
            "preserve_order",
            "preserve_ordering",
            "buffer_unordered",
        ]),
    Spec::new(Opt::Window, Shape::Count, "4096")
        .field(Field::Optional)
        .integer("usize")
        .on(&[Transform])
        .default("64 × concurrency, at most 10000, at least concurrency or two batches for each")
        .doc("The most items held between reading and delivery.")
        .aliases(&[
            "buffer",
            "buffer_size",
            "capacity",
            "max_queue_length",
            "max_replay_window",
        ]),
    Spec::new(Opt::Bytes, Shape::OfItem, "size")
        .field(Field::Absent)
        .on(&[Transform, Sink])
        .doc("A `fn(&T) -> usize` that gives an item's size, for `max_bytes` and for batches.")
        .aliases(&["size_of", "weigher"]),
    Spec::new(Opt::MaxBytes, Shape::Count, "16777216")
        .needs(Need::Bytes)
        .integer("u64")
        .on(&[Transform, Sink])
        .default("67108864")
        .doc("The most bytes of items held between reading and delivery.")
        .aliases(&["max_memory", "memory"]),
    Spec::new(Opt::Batch, Shape::Count, "500")
        .needs(Need::Slice)
        .integer("usize")
        .on(&[Transform, Sink])
        .default("one item")
        .doc("The most items in one call.")
        .aliases(&["batch_size", "max_batch_size", "chunks", "chunk_size"]),
    Spec::new(Opt::Linger, Shape::Duration, r#""100ms""#)
        .needs(Need::Batch)
        .on(&[Transform, Sink])
        .default(r#""100ms""#)
        .doc("How long a batch that is not full waits for more items.")
        .aliases(&["linger_ms", "batch_timeout", "flush_interval"]),
    Spec::new(Opt::Split, Shape::Flag, "true")
        .needs(Need::Batch)
        .on(&[Transform, Sink])
        .literal()
        .default("false")
        .doc("Declares the write atomic, so that a batch that fails permanently is halved to find the bad item.")
        .aliases(&["bisect", "bisect_on_error"]),
    Spec::new(Opt::Count, Shape::Count, "100")
        .field(Field::Optional)
        .integer("usize")
        .on(&[Aggregate])
        .doc("Closes a key's window after this many of its items.")
        .aliases(&["window", "window_size", "count_window"]),
    Spec::new(Opt::Period, Shape::Duration, r#""1m""#)
        .field(Field::Optional)
        .on(&[Aggregate])
        .doc("Closes every key's window each time that this much time has passed.")
        .aliases(&["every", "interval", "time_window", "tumbling"]),
    Spec::new(Opt::MaxState, Shape::Count, "1000000")
        .integer("usize")
        .on(&[Aggregate, Join])
        .default("1000000")
        .doc("The most keys and items that the node may hold before it fails.")
        .aliases(&["max_keys", "max_items", "max_groups"]),
    IDEMPOTENT
        .on(&[Edge])
        .field(Field::Absent)
        .default("required"),
    RETRIES
        .on(&[Edge])
        .needs(Need::Deadline)
        .words(&["forever"]),
    BACKOFF.on(&[Edge]).default(r#"exponential("50ms")"#),
    JITTER.on(&[Edge]),
    TIMEOUT
        .on(&[Edge])
        .field(Field::Optional)
        .default(r#""30s""#),
    Spec::new(Opt::Deadline, Shape::Duration, r#""10m""#)
        .field(Field::Optional)
        .on(&[Edge])
        .doc("The longest that a call may take, with all its attempts and waits.")
        .aliases(&["total_timeout", "total_delay", "max_elapsed_time"]),
    Spec::new(Opt::Using, Shape::Expr, "self.edge")
        .field(Field::Absent)
        .on(&[Edge])
        .doc("A shared value with a breaker, a limiter and a retry budget.")
        .aliases(&["budget", "retry_budget"]),
    Spec::new(Opt::Classifier, Shape::Expr, "classify")
        .needs(Need::Failure)
        .field(Field::Absent)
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
    Spec::new(Opt::Policy, Shape::Expr, "MyPolicy")
        .field(Field::Absent)
        .on(NODES)
        .default("follows the options")
        .doc("A `Policy` that makes the decision at each layer.")
        .aliases(&["retry_policy", "resilience_policy", "error_handler"]),
    Spec::new(Opt::Name, Shape::Text, r#""price""#)
        .field(Field::Absent)
        .on(Kind::ALL)
        .default("the function's name")
        .doc("The name in reports, events and errors.")
        .aliases(&["id", "label"]),
    Spec::new(Opt::Allow, Shape::Rules, "blocking_call")
        .field(Field::Absent)
        .on(Kind::ALL)
        .literal()
        .doc("Silences lint rules for this function.")
        .aliases(&["expect", "suppress"]),
    Spec::new(Opt::Crate, Shape::Path, "my_facade::steadline")
        .field(Field::Absent)
        .on(Kind::ALL)
        .default("::steadline")
        .doc("Where to find Steadline, if it is renamed or re-exported.")
        .aliases(&["krate", "crate_path"]),
];
