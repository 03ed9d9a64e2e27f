//! Settings that cannot work, or would break a guarantee.

use std::time::Duration;

use steadline::{Backoff, Pipeline, Verdict};
use steadline_connectors::kafka::{Builder, Kafka, Resilience};

use crate::cluster::Cluster;
use crate::worker::Worker;

fn builder() -> Builder {
    Kafka::builder("127.0.0.1:9092")
}

#[test]
fn a_setting_that_a_guarantee_rests_on_is_refused_under_every_name() {
    for (name, value) in [
        ("enable.auto.commit", "true"),
        ("auto.commit.enable", "true"),
        ("enable.auto.offset.store", "true"),
        ("auto.offset.reset", "latest"),
        ("topic.auto.offset.reset", "latest"),
        ("acks", "0"),
        ("topic.request.required.acks", "1"),
        ("enable.idempotence", "false"),
        ("delivery.report.only.error", "true"),
        ("transactional.id", "x"),
        ("retries", "0"),
        ("message.send.max.retries", "0"),
        ("delivery.timeout.ms", "0"),
        ("group.id", "x"),
    ] {
        let error = builder().set(name, value).build().unwrap_err().to_string();
        let name = name.trim_start_matches("topic.");
        assert!(
            error.starts_with(&format!("`{name}` cannot be set: ")),
            "{error}"
        );
    }
    let tuned = builder()
        .set("compression.type", "zstd")
        .set("topic.compression.level", "3");
    tuned
        .set("topic.metadata.refresh.interval.ms", "1000")
        .build()
        .unwrap();
}

#[test]
fn a_bad_setting_is_named_and_its_value_is_not_shown() {
    let writes = |change| builder().resilience(Resilience::default().sink(change));
    let changes: [fn(_) -> _; 3] = [
        |it: steadline_connectors::kafka::SinkPolicy| it.retries(0),
        |it| it.retry_for(Duration::ZERO),
        |it| it.backoff(Backoff::none()),
    ];
    let [retries, retry_for, backoff] = changes.map(writes);
    for (builder, words) in [
        (
            builder().set("lingr.ms", "hunter2"),
            "no setting `lingr.ms`",
        ),
        (
            builder().set("security.protocol", "hunter2"),
            "value for `security.protocol`",
        ),
        (builder().set("sasl.password", "hunter2\0"), "NUL"),
        (
            builder().connect_timeout(Duration::ZERO),
            "`connect_timeout`",
        ),
        (Kafka::builder("app:hunter2@127.0.0.1:9092"), "host:port"),
        (Kafka::builder(""), "host:port"),
        (
            builder()
                .root_certificates("hunter2")
                .set("security.protocol", "SASL_PLAINTEXT"),
            "certificates need TLS",
        ),
        (retries, "`retries`"),
        (retry_for, "`retry_for`"),
        (backoff, "`backoff`"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        let shown = format!("{error} {error:?}");
        assert!(
            shown.contains(words) && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_node_that_cannot_work_fails_as_it_opens() {
    let cluster = Cluster::any(1);
    let kafka = cluster.builder().build().unwrap();
    let unordered = cluster.topic_with(|it| it.set("max.in.flight", "6"));
    for (topic, words) in [
        (kafka.topic("^.*"), "a topic's name"),
        (kafka.topic(""), "a topic's name"),
        (unordered, "max.in.flight"),
    ] {
        let error = Pipeline::iter([1])
            .to(topic.sink::<u64>())
            .run()
            .await
            .unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = Worker::start(cluster.topic().group("")).failure().await;
    assert!(error.to_string().contains("a group's name"), "{error}");
}
