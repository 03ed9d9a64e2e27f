//! How the client repeats its requests.

use std::ops::RangeInclusive;
use std::time::Duration;

use rdkafka::ClientConfig;

const MILLISECOND: Duration = Duration::from_millis(1);
const MINUTES_5: Duration = Duration::from_secs(300);

/// How librdkafka repeats its requests. The connector repeats nothing on top.
///
/// The preset retries for five minutes, which outlasts a broker's restart, and backs off
/// exponentially from 100 ms to 2 seconds.
///
/// ```
/// # use steadline_connectors::kafka::Resilience;
/// let resilience = Resilience::default().writes(|preset| preset.retries(8));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience {
    pub(super) reads: Reads,
    pub(super) writes: Writes,
}

/// How a source rides out an outage.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reads {
    pub(super) retry_for: Duration,
    backoff: RangeInclusive<Duration>,
}

/// How a sink's producer sends a message again.
#[derive(Debug, Clone)]
#[must_use]
pub struct Writes {
    pub(super) retry_for: Duration,
    retries: u32,
    backoff: RangeInclusive<Duration>,
}

impl Resilience {
    /// Changes the policy for sources.
    pub fn reads(mut self, change: impl FnOnce(Reads) -> Reads) -> Self {
        self.reads = change(self.reads);
        self
    }

    /// Changes the policy for sinks.
    pub fn writes(mut self, change: impl FnOnce(Writes) -> Writes) -> Self {
        self.writes = change(self.writes);
        self
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        let Self { reads, writes } = self;
        let is_sound = |backoff: &RangeInclusive<_>| {
            !backoff.is_empty() && *backoff.start() >= MILLISECOND && *backoff.end() <= MINUTES_5
        };
        if !is_sound(&reads.backoff) || !is_sound(&writes.backoff) {
            Some("a `backoff` must rise from at least 1 millisecond to at most 5 minutes")
        } else if writes.retries == 0 {
            Some("the idempotent producer needs `retries` of at least 1")
        } else if !(100..=i32::MAX as u128).contains(&writes.retry_for.as_millis()) {
            Some("a write's `retry_for` must be from 100 milliseconds to 24 days")
        } else {
            None
        }
    }
}

impl Default for Resilience {
    fn default() -> Self {
        let backoff = Duration::from_millis(100)..=Duration::from_secs(2);
        Self {
            reads: Reads {
                retry_for: MINUTES_5,
                backoff: backoff.clone(),
            },
            writes: Writes {
                retry_for: MINUTES_5,
                retries: u32::MAX,
                backoff,
            },
        }
    }
}

impl Reads {
    /// How long the cluster may be out of reach before the source fails. Each outage has all of it.
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.retry_for = limit;
        self
    }

    /// The first wait before a request or a connection is tried again, and the longest.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.backoff = first..=max;
        self
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        set_backoff(config, &self.backoff);
    }
}

impl Writes {
    /// How long a message may take to be acknowledged, and how long one may wait to be sent.
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.retry_for = limit;
        self
    }

    /// How many times a message may be sent again within that time; any number unless set.
    ///
    /// Following a partition to its new leader is not counted.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// The first wait before a request or a connection is tried again, and the longest.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.backoff = first..=max;
        self
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        set_backoff(config, &self.backoff);
        config
            .set("message.timeout.ms", self.retry_for.as_millis().to_string())
            .set("retries", self.retries.min(i32::MAX as u32).to_string());
    }
}

fn set_backoff(config: &mut ClientConfig, backoff: &RangeInclusive<Duration>) {
    let [first, max] = [backoff.start(), backoff.end()].map(|it| it.as_millis().to_string());
    config
        .set("retry.backoff.ms", &first)
        .set("retry.backoff.max.ms", &max)
        .set("reconnect.backoff.ms", first)
        .set("reconnect.backoff.max.ms", max);
}
