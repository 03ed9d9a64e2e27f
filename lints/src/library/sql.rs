//! SQL drivers and their pools.

use super::{Errors, Integration, Library, PLAIN, Protocol};

pub(super) const LIBRARIES: &[Library] = &[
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
        name: "r2d2",
        crates: &["r2d2"],
        protocol: Protocol::Sql,
        synchronous: &["get", "get_timeout"],
        ..PLAIN
    },
    Library {
        name: "mysql",
        crates: &["mysql"],
        protocol: Protocol::Sql,
        synchronous: &[
            "get_conn",
            "exec",
            "exec_drop",
            "exec_first",
            "exec_batch",
            "query",
            "query_drop",
            "query_first",
        ],
        errors: Errors::Partly,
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
        writes: &[("an INSERT", &["insert"])],
        ..PLAIN
    },
];
