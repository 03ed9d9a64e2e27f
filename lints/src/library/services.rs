//! Brokers, caches and other services.

use super::{Errors, Library, PLAIN, Protocol};

const REDIS: Library = Library {
    name: "redis",
    crates: &["redis", "deadpool_redis", "bb8_redis"],
    protocol: Protocol::Service,
    types: &["MultiplexedConnection"],
    clients: &[("a connection", &["redis::Client::open"])],
    writes: &[
        (
            "an increment",
            &[
                "incr",
                "decr",
                "incrby",
                "decrby",
                "incr_by",
                "hincr",
                "hincrby",
                "zincr",
                "zincrby",
                "incrbyfloat",
                "hincrbyfloat",
                "incr_by_float",
            ],
        ),
        ("a push", &["lpush", "rpush", "append", "xadd", "xadd_map"]),
        ("a pop", &["lpop", "rpop", "spop"]),
        ("a message", &["publish"]),
    ],
    acks: &["xack"],
    synchronous: &[
        "get_connection",
        "query",
        "exec",
        "get",
        "set",
        "set_ex",
        "set_nx",
        "del",
        "exists",
        "expire",
        "incr",
        "hget",
        "hset",
        "hgetall",
        "hincr",
        "lpush",
        "rpush",
        "sadd",
        "sismember",
        "publish",
    ],
    errors: Errors::Partly,
    ..PLAIN
};

pub(super) const LIBRARIES: &[Library] = &[
    Library {
        name: "mongodb",
        crates: &["mongodb"],
        protocol: Protocol::Service,
        clients: &[(
            "a connection",
            &[
                "mongodb::Client::with_uri_str",
                "mongodb::Client::with_options",
            ],
        )],
        writes: &[("an insert", &["insert_one", "insert_many"])],
        blocking: &[("mongodb::sync::Collection", &["run"])],
        errors: Errors::Partly,
        ..PLAIN
    },
    REDIS,
    Library {
        name: "fred",
        crates: &["fred"],
        types: &[],
        clients: &[],
        synchronous: &[],
        ..REDIS
    },
    Library {
        name: "lapin",
        crates: &["lapin", "deadpool_lapin"],
        protocol: Protocol::Service,
        clients: &[("a connection", &["lapin::Connection::connect"])],
        writes: &[("a message", &["basic_publish"])],
        keys: &["with_message_id"],
        confirmed: &[("basic_publish", 2)],
        acks: &["ack", "basic_ack"],
        errors: Errors::Partly,
        ..PLAIN
    },
    Library {
        name: "rdkafka",
        crates: &["rdkafka"],
        protocol: Protocol::Service,
        types: &[
            "FutureProducer",
            "BaseProducer",
            "ThreadedProducer",
            "StreamConsumer",
        ],
        clients: &[("a Kafka client", &["create", "create_with_context"])],
        writes: &[("a message", &["send", "send_result"])],
        buffers: &["BaseProducer", "ThreadedProducer"],
        confirmed: &[("send_result", 1)],
        acks: &[
            "commit_message",
            "commit_consumer_state",
            "store_offset_from_message",
        ],
        synchronous: &["flush", "poll", "fetch_metadata", "fetch_watermarks"],
        errors: Errors::Unknown,
        ..PLAIN
    },
    Library {
        name: "NATS",
        crates: &["async_nats"],
        protocol: Protocol::Service,
        clients: &[("a connection", &["async_nats::connect"])],
        writes: &[(
            "a message",
            &["publish", "publish_with_headers", "send_publish"],
        )],
        keys: &["message_id"],
        confirmed: &[
            ("async_nats::jetstream::Context::publish", 2),
            ("async_nats::jetstream::Context::publish_with_headers", 2),
            ("send_publish", 2),
        ],
        acks: &["ack", "double_ack"],
        ..PLAIN
    },
    Library {
        name: "lettre",
        crates: &["lettre"],
        protocol: Protocol::Service,
        types: &["SmtpTransport", "AsyncSmtpTransport"],
        writes: &[("an email", &["send"])],
        synchronous: &["send"],
        ..PLAIN
    },
    Library {
        name: "the AWS SDK",
        crates: &["aws_"],
        protocol: Protocol::Service,
        clients: &[(
            "a connection",
            &[
                "aws_config::load_from_env",
                "aws_config::load_defaults",
                "aws_config::from_env",
                "aws_config::defaults",
            ],
        )],
        writes: &[
            (
                "a message",
                &[
                    "send_message",
                    "send_message_batch",
                    "publish",
                    "publish_batch",
                    "put_record",
                    "put_records",
                    "put_record_batch",
                    "put_events",
                ],
            ),
            (
                "an email",
                &["send_email", "send_raw_email", "send_templated_email"],
            ),
        ],
        keys: &[
            "message_deduplication_id",
            "client_token",
            "client_request_token",
            "condition_expression",
        ],
        batches: &[
            "send_message_batch",
            "delete_message_batch",
            "publish_batch",
            "put_records",
            "put_record_batch",
            "put_events",
            "batch_write_item",
            "delete_objects",
        ],
        acks: &["delete_message", "delete_message_batch"],
        layers: &[
            "aws_config::retry::RetryConfig::standard",
            "aws_config::retry::RetryConfig::adaptive",
        ],
        errors: Errors::Partly,
        ..PLAIN
    },
    Library {
        name: "Elasticsearch",
        crates: &["elasticsearch", "opensearch"],
        protocol: Protocol::Service,
        batches: &["bulk"],
        statuses: &["send"],
        ..PLAIN
    },
    Library {
        name: "ssh2",
        crates: &["ssh2"],
        protocol: Protocol::Service,
        synchronous: &[
            "handshake",
            "sftp",
            "channel_session",
            "scp_send",
            "scp_recv",
            "create",
            "open",
        ],
        errors: Errors::Unknown,
        ..PLAIN
    },
];
