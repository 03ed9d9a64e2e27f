//! librdkafka's settings: those that the guarantees rest on, and those that a user may change.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use super::{Error, Resilience, error};

/// The settings that a user may not give, under each of their names, and why.
const RESERVED: [(&[&str], &str); 7] = [
    (
        &[
            "auto.commit.enable",
            "auto.commit.interval.ms",
            "enable.auto.commit",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "offset.store.method",
        ],
        "the source commits by itself, and only what is settled",
    ),
    (
        &["auto.offset.reset"],
        "it would skip messages in silence; a group has `start_at_end` and `skip_deleted`",
    ),
    (
        &[
            "acks",
            "delivery.report.only.error",
            "enable.idempotence",
            "queuing.strategy",
            "request.required.acks",
        ],
        "the sink's producer is always idempotent, and waits for every in-sync replica",
    ),
    (&["transactional.id"], "the sink does not use transactions"),
    (
        &[
            "delivery.timeout.ms",
            "message.send.max.retries",
            "message.timeout.ms",
            "reconnect.backoff.max.ms",
            "reconnect.backoff.ms",
            "retries",
            "retry.backoff.max.ms",
            "retry.backoff.ms",
        ],
        "it comes from `resilience`",
    ),
    (
        &["bootstrap.servers", "metadata.broker.list"],
        "it comes from the list of brokers",
    ),
    (&["group.id"], "it comes from a topic's `group`"),
];

/// Defaults of ours, where librdkafka's own are not the safest.
const DEFAULTS: [(&str, &str); 3] = [
    ("client.id", "steadline"),
    // A misspelt name should fail, not make a topic.
    ("allow.auto.create.topics", "false"),
    ("socket.keepalive.enable", "true"),
];

const CONSUMER_DEFAULTS: [(&str, &str); 4] = [
    // librdkafka means to change its default to one that only Kafka 4 speaks.
    ("group.protocol", "classic"),
    ("check.crcs", "true"),
    ("queued.max.messages.kbytes", "16384"),
    // The default of a second leaves a fast pipeline idle each time the queue has been full.
    ("fetch.queue.backoff.ms", "10"),
];

/// It puts a key in the partition that Java's clients choose for it.
const PRODUCER_DEFAULTS: [(&str, &str); 1] = [("partitioner", "murmur2_random")];

pub(super) struct Settings {
    pub(super) brokers: String,
    /// What the builder's own methods set, and then what the user set by name.
    pub(super) security: Vec<(&'static str, String)>,
    pub(super) named: Vec<(String, String)>,
    pub(super) connect_timeout: Duration,
    pub(super) resilience: Resilience,
}

impl Settings {
    pub(super) fn check(&self) -> Result<(), Error> {
        if let Some(problem) = self.problem() {
            return Err(Error::setting(problem));
        }
        self.resilience.check()?;
        for (name, _) in &self.named {
            if let Some((_, why)) = RESERVED.iter().find(|(names, _)| names.contains(&&**name)) {
                return Err(Error::setting(format!("`{name}` cannot be set: {why}")));
            }
        }
        let parsed = self.config(&[]).create_native_config();
        parsed.map(drop).map_err(error::of_client)
    }

    fn problem(&self) -> Option<&'static str> {
        // The client's errors quote the list, so it must not be a URL with a password.
        if self.brokers.trim().is_empty() || self.brokers.contains(['@', '/', '?']) {
            Some("write the brokers as `host:port,host:port`; `tls` and `login` give the rest")
        } else if self.connect_timeout.is_zero() {
            Some("a `connect_timeout` of zero would let no node open")
        } else {
            None
        }
    }

    pub(super) fn consumer(&self, group: &str, skips_deleted: bool) -> ClientConfig {
        let mut config = self.config(&CONSUMER_DEFAULTS);
        let strategy = "partition.assignment.strategy";
        // Under the newer protocol the broker assigns, and the client refuses a strategy.
        let is_classic = config.get("group.protocol") == Some("classic");
        if is_classic && config.get(strategy).is_none() {
            config.set(strategy, "cooperative-sticky");
        }
        self.resilience.source.configure(&mut config);
        // A partition is always assigned with an offset, so this is only for one that is gone.
        let reset = if skips_deleted { "earliest" } else { "error" };
        config
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", reset);
        config
    }

    pub(super) fn producer(&self) -> ClientConfig {
        let mut config = self.config(&PRODUCER_DEFAULTS);
        self.resilience.sink.configure(&mut config);
        config.set("enable.idempotence", "true").set("acks", "all");
        config
    }

    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let ours = DEFAULTS.iter().chain(defaults).copied();
        let security = self.security.iter().map(|(name, it)| (*name, &**it));
        let named = self.named.iter().map(|(name, it)| (&**name, &**it));
        let mut config = ClientConfig::new();
        for (name, value) in ours.chain(security).chain(named) {
            config.set(name, value);
        }
        // The subscriber does the filtering.
        config.set_log_level(RDKafkaLogLevel::Debug);
        config.set("bootstrap.servers", &self.brokers);
        config
    }
}

/// The name that the tables here use, since librdkafka has other ways to spell some.
pub(super) fn canonical(name: &str) -> &str {
    match name.trim_start_matches("topic.") {
        "sasl.mechanism" => "sasl.mechanisms",
        // These begin with the word by right, and are not a topic's settings with a prefix.
        rest if rest.starts_with("metadata.") || rest == "blacklist" => name,
        rest => rest,
    }
}
