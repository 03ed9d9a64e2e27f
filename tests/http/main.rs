//! The HTTP connector, against servers on loopback.

mod credentials;
mod failures;
mod headers;
mod kill;
mod pace;
mod payments;
mod redirects;
mod requests;
mod secrets;
mod server;
mod services;
mod simulated;
mod sink;
mod source;
mod stream;
mod tls;
mod waits;

use std::time::Duration;

use steadline::Backoff;
use steadline_connectors::http::{Builder, Client, Resilience};

/// Four attempts at everything and no delays, since sockets need the real clock.
fn quick() -> Resilience {
    let backoff = Backoff::constant(Duration::from_millis(1));
    Resilience::default()
        .reads(|preset| preset.backoff(backoff))
        .writes(|preset| preset.backoff(backoff))
        .source(|preset| preset.backoff(backoff).retries(3))
        .sink(|preset| preset.backoff(backoff).retries(3))
}

fn builder() -> Builder {
    Client::builder().no_proxy().resilience(quick())
}

fn client() -> Client {
    builder().build().unwrap()
}

fn client_with(resilience: Resilience) -> Client {
    builder().resilience(resilience).build().unwrap()
}
