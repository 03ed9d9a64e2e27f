//! Steadline's own policies and clients.

use super::{Library, PLAIN, Protocol};

pub(super) const LIBRARIES: &[Library] = &[Library {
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
                "steadline_connectors::mysql::MySql::new",
                "steadline_connectors::mysql::MySql::builder",
                "steadline_connectors::postgres::Postgres::new",
                "steadline_connectors::postgres::Postgres::builder",
                "steadline_connectors::rabbitmq::RabbitMq::new",
                "steadline_connectors::rabbitmq::RabbitMq::builder",
                "steadline_connectors::sqlite::Sqlite::new",
                "steadline_connectors::sqlite::Sqlite::builder",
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
}];
