//! Libraries that run an operation again.

use super::{Library, PLAIN};

pub(super) const LIBRARIES: &[Library] = &[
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
