//! Every library, once.

use super::{Errors, Integration, Library, Protocol};

const PLAIN: Library = Library {
    name: "",
    crates: &[],
    types: &[],
    protocol: Protocol::Local,
    clients: &[],
    writes: &[],
    keys: &[],
    blocking: &[],
    synchronous: &[],
    buffers: &[],
    batches: &[],
    confirmed: &[],
    retries: &[],
    layers: &[],
    errors: Errors::Io,
};

const FS_FUNCTIONS: &[&str] = &[
    "canonicalize",
    "copy",
    "create_dir",
    "create_dir_all",
    "exists",
    "hard_link",
    "metadata",
    "read",
    "read_dir",
    "read_link",
    "read_to_string",
    "remove_dir",
    "remove_dir_all",
    "remove_file",
    "rename",
    "set_permissions",
    "symlink_metadata",
    "write",
];

const STREAM_METHODS: &[&str] = &[
    "open",
    "create",
    "create_new",
    "connect",
    "read",
    "read_exact",
    "read_to_end",
    "read_to_string",
    "write",
    "write_all",
    "sync_all",
    "sync_data",
];

const UREQ_METHODS: &[&str] = &[
    "call",
    "send",
    "send_json",
    "send_form",
    "send_string",
    "send_empty",
];

pub(crate) const STD: &Library = &Library {
    name: "std",
    crates: &["std"],
    types: &["BufWriter"],
    buffers: &["BufWriter"],
    blocking: &[
        ("std::fs", FS_FUNCTIONS),
        ("std::fs::File", STREAM_METHODS),
        ("std::fs::OpenOptions", &["open"]),
        ("std::net::TcpStream", STREAM_METHODS),
        ("std::net::TcpListener", &["accept"]),
        ("std::process::Command", &["output", "status"]),
        ("std::sync::mpsc::Receiver", &["recv", "recv_timeout"]),
    ],
    ..PLAIN
};

pub(crate) static LIBRARIES: &[Library] = &[
    *STD,
    Library {
        name: "tokio",
        crates: &["tokio"],
        buffers: &["BufWriter", "BufStream", "File"],
        ..PLAIN
    },
    Library {
        name: "csv",
        crates: &["csv", "csv_async"],
        buffers: &["Writer", "AsyncWriter", "AsyncSerializer"],
        ..PLAIN
    },
    Library {
        name: "Steadline",
        crates: &["steadline", "steadline_connectors"],
        protocol: Protocol::Ours,
        clients: &[
            (
                "an HTTP client",
                &[
                    "steadline_connectors::http::Client::new",
                    "steadline_connectors::http::Client::builder",
                ],
            ),
            (
                "a connection",
                &[
                    "steadline_connectors::kafka::Kafka::new",
                    "steadline_connectors::kafka::Kafka::builder",
                    "steadline_connectors::postgres::Postgres::new",
                    "steadline_connectors::postgres::Postgres::builder",
                    "steadline_connectors::rabbitmq::RabbitMq::new",
                    "steadline_connectors::rabbitmq::RabbitMq::builder",
                ],
            ),
        ],
        writes: &[(
            "a write",
            &[
                "call",
                "call_keyed",
                "call_with_key",
                "patch",
                "post",
                "commit",
            ],
        )],
        keys: &["idempotent", "idempotency_key"],
        ..PLAIN
    },
    Library {
        name: "reqwest",
        crates: &["reqwest"],
        protocol: Protocol::Http,
        synchronous: &["send"],
        clients: &[(
            "an HTTP client",
            &[
                "reqwest::Client::new",
                "reqwest::Client::default",
                "reqwest::Client::builder",
                "reqwest::ClientBuilder::new",
                "reqwest::get",
                "reqwest::blocking::Client::new",
                "reqwest::blocking::Client::builder",
                "reqwest::blocking::get",
            ],
        )],
        blocking: &[
            ("reqwest::blocking", &["get"]),
            ("reqwest::blocking::Client", &["send", "execute"]),
        ],
        errors: Errors::Known(Integration {
            package: "reqwest",
            series: (0, 13),
            is_on: |on| on.reqwest,
            inert: &["Url", "StatusCode", "Method", "header"],
        }),
        ..PLAIN
    },
    Library {
        name: "reqwest-retry",
        crates: &["reqwest_middleware", "reqwest_retry"],
        protocol: Protocol::Http,
        types: &["ClientWithMiddleware", "RetryTransientMiddleware"],
        layers: &[
            "reqwest_retry::RetryTransientMiddleware::new_with_policy",
            "reqwest_retry::RetryTransientMiddleware::new_with_policy_and_strategy",
        ],
        ..PLAIN
    },
    Library {
        name: "ureq",
        crates: &["ureq"],
        protocol: Protocol::Http,
        synchronous: UREQ_METHODS,
        blocking: &[("ureq", UREQ_METHODS), ("ureq::Agent", UREQ_METHODS)],
        errors: Errors::Partly,
        ..PLAIN
    },
    Library {
        name: "tonic",
        crates: &["tonic"],
        protocol: Protocol::Service,
        errors: Errors::Unknown,
        ..PLAIN
    },
    Library {
        name: "sqlx",
        crates: &["sqlx"],
        protocol: Protocol::Sql,
        types: &[
            "PgPool",
            "PgPoolOptions",
            "MySqlPool",
            "MySqlPoolOptions",
            "SqlitePool",
            "SqlitePoolOptions",
        ],
        clients: &[("a pool", &["connect", "connect_with"])],
        errors: Errors::Known(Integration {
            package: "sqlx",
            series: (0, 9),
            is_on: |on| on.sqlx,
            inert: &["types"],
        }),
        ..PLAIN
    },
    Library {
        name: "tokio-postgres",
        crates: &["tokio_postgres", "deadpool_postgres", "bb8_postgres"],
        protocol: Protocol::Sql,
        clients: &[("a connection", &["tokio_postgres::connect"])],
        errors: Errors::Known(Integration {
            package: "tokio_postgres",
            series: (0, 7),
            is_on: |on| on.tokio_postgres,
            inert: &["types", "Row"],
        }),
        ..PLAIN
    },
    Library {
        name: "postgres",
        crates: &["postgres"],
        protocol: Protocol::Sql,
        clients: &[("a connection", &["postgres::Client::connect"])],
        synchronous: &[
            "connect",
            "execute",
            "batch_execute",
            "query",
            "query_one",
            "query_opt",
            "commit",
        ],
        ..PLAIN
    },
    Library {
        name: "diesel",
        crates: &["diesel", "diesel_async", "deadpool_diesel"],
        protocol: Protocol::Sql,
        types: &[
            "PgConnection",
            "MysqlConnection",
            "SqliteConnection",
            "AsyncPgConnection",
        ],
        clients: &[("a connection", &["establish"])],
        writes: &[("an INSERT", &["insert_into"])],
        keys: &["on_conflict", "on_conflict_do_nothing"],
        synchronous: &[
            "establish",
            "execute",
            "load",
            "first",
            "get_result",
            "get_results",
            "transaction",
        ],
        errors: Errors::Unknown,
        ..PLAIN
    },
    Library {
        name: "rusqlite",
        crates: &["rusqlite"],
        protocol: Protocol::Sql,
        synchronous: &[
            "execute",
            "execute_batch",
            "query_row",
            "query_map",
            "commit",
        ],
        errors: Errors::Unknown,
        ..PLAIN
    },
    Library {
        name: "mysql_async",
        crates: &["mysql_async"],
        protocol: Protocol::Sql,
        errors: Errors::Partly,
        ..PLAIN
    },
    Library {
        name: "SeaORM",
        crates: &["sea_orm"],
        protocol: Protocol::Sql,
        clients: &[("a pool", &["sea_orm::Database::connect"])],
        ..PLAIN
    },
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
    Library {
        name: "redis",
        crates: &["redis", "deadpool_redis", "bb8_redis", "fred"],
        protocol: Protocol::Service,
        types: &["MultiplexedConnection"],
        clients: &[("a connection", &["redis::Client::open"])],
        writes: &[
            (
                "an increment",
                &[
                    "incr", "decr", "incrby", "decrby", "incr_by", "hincr", "hincrby", "zincr",
                    "zincrby",
                ],
            ),
            ("a push", &["lpush", "rpush", "append", "xadd", "xadd_map"]),
            ("a message", &["publish"]),
        ],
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
    },
    Library {
        name: "lapin",
        crates: &["lapin", "deadpool_lapin"],
        protocol: Protocol::Service,
        clients: &[("a connection", &["lapin::Connection::connect"])],
        writes: &[("a message", &["basic_publish"])],
        keys: &["with_message_id"],
        confirmed: &[("basic_publish", 2)],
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
        errors: Errors::Unknown,
        ..PLAIN
    },
    Library {
        name: "NATS",
        crates: &["async_nats"],
        protocol: Protocol::Service,
        clients: &[("a connection", &["async_nats::connect"])],
        writes: &[("a message", &["publish", "publish_with_headers"])],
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
        ..PLAIN
    },
    Library {
        name: "backon",
        crates: &["backon"],
        types: &["ExponentialBuilder", "ConstantBuilder", "FibonacciBuilder"],
        ..PLAIN
    },
    Library {
        name: "tokio-retry",
        crates: &["tokio_retry", "tokio_retry2"],
        retries: &[
            "tokio_retry::Retry::spawn",
            "tokio_retry::RetryIf::spawn",
            "tokio_retry::Retry::start",
            "tokio_retry::RetryIf::start",
            "tokio_retry2::Retry::spawn",
            "tokio_retry2::RetryIf::spawn",
            "tokio_retry2::Retry::spawn_notify",
        ],
        ..PLAIN
    },
    Library {
        name: "backoff",
        crates: &["backoff"],
        retries: &[
            "backoff::retry",
            "backoff::retry_notify",
            "backoff::future::retry",
            "backoff::future::retry_notify",
        ],
        ..PLAIN
    },
    Library {
        name: "tryhard",
        crates: &["tryhard"],
        retries: &["tryhard::retry_fn"],
        ..PLAIN
    },
    Library {
        name: "again",
        crates: &["again"],
        retries: &[
            "again::retry",
            "again::retry_if",
            "again::RetryPolicy::retry",
            "again::RetryPolicy::retry_if",
        ],
        ..PLAIN
    },
    Library {
        name: "retry",
        crates: &["retry"],
        retries: &["retry::retry", "retry::retry_with_index"],
        ..PLAIN
    },
    Library {
        name: "tower's retry layer",
        crates: &["tower"],
        layers: &[
            "tower::retry::RetryLayer::new",
            "tower::retry::Retry::new",
            "tower::ServiceBuilder::retry",
        ],
        ..PLAIN
    },
];
