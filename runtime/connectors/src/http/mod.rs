//! An HTTP client that knows what is safe to repeat, with a paged source and a sink.
//!
//! ```no_run
//! use steadline::transform;
//! use steadline_connectors::http::{Client, Error};
//!
//! #[transform(concurrency = 16)]
//! async fn stock(sku: &str, client: &Client) -> Result<u32, Error> {
//!     let request = client.get("https://inventory.example.com/stock").query(&[("sku", sku)]);
//!     request.send().await?.json()
//! }
//! ```
//!
//! The client is the only layer that repeats a request: reqwest's retries are off, and a request
//! that has run out of attempts is marked so that item retry leaves it alone. It also follows
//! redirects itself, since only then does a failure to connect prove that nothing was sent.

mod body;
mod client;
mod credentials;
mod delivery;
mod error;
#[cfg_attr(not(any(feature = "jsonl", feature = "postgres")), expect(dead_code))]
pub(crate) mod excerpt;
mod exchange;
mod fields;
mod hints;
mod hosts;
mod json;
mod link;
mod page;
mod pages;
mod paging;
mod parameter;
mod request;
mod resilience;
mod response;
mod send;
mod sink;
mod source;
mod stream;

pub use client::{Builder, Client};
pub use credentials::Credentials;
pub use error::StatusError;
pub use hints::wait_hint;
pub use link::next_link;
pub use paging::Paging;
pub use request::Request;
pub use reqwest::{Method, Proxy, StatusCode, Url, header};
pub use resilience::Resilience;
pub use response::Response;
pub use sink::{Entry, JsonBatchSink, JsonSink, Writer, sink};
pub use source::{JsonSource, source};
pub use stream::Streamed;

pub use crate::Error;
