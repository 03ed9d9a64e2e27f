//! How the client repeats its requests.

use std::time::Duration;

use rdkafka::ClientConfig;
use steadline::{Backoff, ReadPolicy};

use super::Kafka;
use crate::kit::{self, Connector, OUTAGE, Policy, Slot, Unused};

const BACKOFF: Backoff =
    Backoff::exponential(Duration::from_millis(100)).max(Duration::from_secs(2));

/// How each kind of call is repeated.
///
/// Each attempt under `opens` makes a new client. From then on librdkafka repeats its own requests,
/// and the connector repeats nothing on top. So `source` and `sink` have only the settings that
/// librdkafka has.
///
/// ```
/// # use steadline_connectors::kafka::Resilience;
/// let resilience = Resilience::default().sink(|preset| preset.retries(8));
/// ```
pub type Resilience = crate::Resilience<Kafka>;

impl Connector for Kafka {
    type Opens = ReadPolicy;
    type Source = SourcePolicy;
    type Sink = SinkPolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = ();

    fn preset() -> Resilience {
        Resilience {
            // `connect_timeout` ends an attempt, and says why it failed.
            opens: kit::patient_read("kafka open").no_timeout(),
            source: SourcePolicy {
                retry_for: OUTAGE,
                backoff: BACKOFF,
            },
            sink: SinkPolicy {
                retry_for: OUTAGE,
                retries: u32::MAX,
                backoff: BACKOFF,
            },
            reads: Unused,
            writes: Unused,
            extra: (),
        }
    }
}

/// How a source rides out an outage.
#[derive(Debug, Clone)]
#[must_use]
pub struct SourcePolicy {
    pub(super) retry_for: Duration,
    backoff: Backoff,
}

impl SourcePolicy {
    /// How long the cluster, a partition's leader or the group's coordinator may be out of reach
    /// before the source fails. Each outage has all of it.
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.retry_for = limit;
        self
    }

    /// The wait before a request or a connection is tried again; 100 ms to 2 seconds unless set.
    /// librdkafka doubles it from its first delay to its longest, whatever its shape.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        set_backoff(config, &self.backoff);
    }
}

impl Policy for SourcePolicy {}

impl Slot for SourcePolicy {
    fn problem(&self) -> Option<&'static str> {
        backoff_problem(&self.backoff)
    }
}

/// How a sink's producer sends a message again.
#[derive(Debug, Clone)]
#[must_use]
pub struct SinkPolicy {
    pub(super) retry_for: Duration,
    retries: u32,
    backoff: Backoff,
}

impl SinkPolicy {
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

    /// As [`SourcePolicy::backoff`].
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        set_backoff(config, &self.backoff);
        config
            .set("message.timeout.ms", self.retry_for.as_millis().to_string())
            .set("retries", self.retries.min(i32::MAX as u32).to_string());
    }
}

impl Policy for SinkPolicy {}

impl Slot for SinkPolicy {
    fn problem(&self) -> Option<&'static str> {
        if self.retries == 0 {
            Some("the idempotent producer needs `retries` of at least 1")
        } else if !(100..=i32::MAX as u128).contains(&self.retry_for.as_millis()) {
            Some("`retry_for` must be from 100 milliseconds to 24 days")
        } else {
            backoff_problem(&self.backoff)
        }
    }
}

/// The first delay and the longest, in milliseconds.
fn span(backoff: &Backoff) -> [u128; 2] {
    [1, 64].map(|repeat| backoff.delay(repeat).as_millis())
}

fn backoff_problem(backoff: &Backoff) -> Option<&'static str> {
    let [first, max] = span(backoff);
    let is_sound = (1..=max).contains(&first) && max <= 300_000;
    (!is_sound).then_some("a `backoff` must rise from at least 1 millisecond to at most 5 minutes")
}

fn set_backoff(config: &mut ClientConfig, backoff: &Backoff) {
    let [first, max] = span(backoff).map(|it| it.to_string());
    config
        .set("retry.backoff.ms", &first)
        .set("retry.backoff.max.ms", &max)
        .set("reconnect.backoff.ms", first)
        .set("reconnect.backoff.max.ms", max);
}
