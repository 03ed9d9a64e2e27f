//! HTTP and gRPC clients.

use super::{Errors, Integration, Library, PLAIN, Protocol};

const UREQ_METHODS: &[&str] = &[
    "call",
    "send",
    "send_json",
    "send_form",
    "send_string",
    "send_empty",
];

pub(super) const LIBRARIES: &[Library] = &[
    Library {
        name: "reqwest",
        crates: &["reqwest"],
        protocol: Protocol::Http,
        synchronous: &["send"],
        statuses: &["send", "execute", "reqwest::get", "reqwest::blocking::get"],
        layers: &["reqwest::retry::for_host"],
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
        statuses: &["send", "execute"],
        layers: &[
            "reqwest_retry::RetryTransientMiddleware::new_with_policy",
            "reqwest_retry::RetryTransientMiddleware::new_with_policy_and_strategy",
        ],
        ..PLAIN
    },
    Library {
        name: "hyper",
        crates: &["hyper", "hyper_util"],
        protocol: Protocol::Http,
        statuses: &["request", "send_request"],
        errors: Errors::Partly,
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
];
