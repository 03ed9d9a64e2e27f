//! Amazon SQS: a source and a sink for standard and FIFO queues, on the [kit](crate::queue).
//!
//! The SDK's own retry is turned off, since it would repeat a send that may have been stored.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::sqs::{Sqs, sdk};
//!
//! # async fn example(aws: sdk::Config) -> Result<(), Box<dyn std::error::Error>> {
//! let sqs = Sqs::new(aws)?;
//! Pipeline::new(sqs.queue("numbers").source::<u64>())
//!     .map(|number| number * 2)
//!     .to(sqs.queue("doubled").at_least_once().sink::<u64>())
//!     .run()
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod error;
mod sink;
mod source;
mod wire;

use std::fmt;
use std::time::Duration;

/// The SDK that this is built on, for a [`Config`] that is made by hand.
pub use aws_sdk_sqs as sdk;
use aws_sdk_sqs::config::BehaviorVersion;
use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::types::QueueAttributeName as Name;
use aws_sdk_sqs::{Client, Config};
use tokio::sync::OnceCell;

use self::error::call;
pub use crate::Error;
use crate::queue::Queue;
pub use crate::queue::Resilience;

/// The most messages in one call, of any kind.
const BATCH: usize = 10;

/// How many calls of one kind a node makes at once, at most.
const CALLS: usize = 16;

/// The most bytes in a message, and in a batch of them.
const MAX_BYTES: usize = 1 << 20;

/// A visibility timeout below this could not be extended in time.
const MIN_LEASE: u32 = 2;

/// The way to one account's queues in one region. Nothing is sent until a node opens.
#[derive(Clone)]
pub struct Sqs {
    client: Client,
    resilience: Resilience,
}

impl Sqs {
    /// Takes the region, the credentials and the endpoint from `config`, such as a reference to what
    /// `aws_config::load_from_env` returns.
    ///
    /// # Errors
    ///
    /// If it has no region.
    pub fn new(config: impl Into<Config>) -> Result<Self, Error> {
        let config: Config = config.into();
        if config.region().is_none() {
            let problem = "the AWS configuration has no region; set `AWS_REGION`";
            return Err(Error::setting(problem));
        }
        let config = (config.to_builder().retry_config(RetryConfig::disabled()))
            .behavior_version(BehaviorVersion::latest());
        Ok(Self {
            client: Client::from_conf(config.build()),
            resilience: Resilience::default(),
        })
    }

    /// Replaces the [preset](Resilience::default).
    #[must_use]
    pub fn resilience(mut self, resilience: Resilience) -> Self {
        self.resilience = resilience;
        self
    }

    /// Begins a source or a sink for the queue with this name or URL, which must exist when the run starts.
    /// Either way, the node has the queue's name.
    pub fn queue(&self, name_or_url: &str) -> Queue<Adapter> {
        let name = name_or_url.rsplit('/').next().unwrap_or_default();
        let adapter = Adapter {
            client: self.client.clone(),
            address: name_or_url.to_owned(),
            is_fifo: name.ends_with(".fifo"),
            found: OnceCell::new(),
        };
        Queue::new(name, adapter).resilience(self.resilience.clone())
    }
}

/// How the [kit](crate::queue) reaches one queue. Made by [`Sqs::queue`].
pub struct Adapter {
    client: Client,
    address: String,
    is_fifo: bool,
    found: OnceCell<Found>,
}

/// What the queue says of itself.
struct Found {
    url: String,
    /// Its visibility timeout, in seconds.
    lease: u32,
    max_bytes: usize,
    /// The `maxReceiveCount` of its redrive policy.
    moved_after: Option<u32>,
}

impl Adapter {
    /// Asks only once.
    async fn find(&self) -> Result<&Found, Error> {
        self.found.get_or_try_init(|| self.ask()).await
    }

    async fn ask(&self) -> Result<Found, Error> {
        let mut url = self.address.clone();
        if !url.contains('/') {
            let request = self.client.get_queue_url().queue_name(url);
            let answer = call("GetQueueUrl", request.send()).await?;
            url = answer.queue_url.unwrap_or_default();
        }
        let request = self.client.get_queue_attributes().queue_url(&url);
        let request = request.attribute_names(Name::All);
        let attributes = call("GetQueueAttributes", request.send()).await?.attributes;
        let text = |name| attributes.as_ref()?.get(&name);
        let number = |name| text(name)?.parse::<u32>().ok();
        Ok(Found {
            url,
            lease: number(Name::VisibilityTimeout).map_or(30, |it| it.max(MIN_LEASE)),
            max_bytes: number(Name::MaximumMessageSize).map_or(MAX_BYTES, |it| it as usize),
            moved_after: text(Name::RedrivePolicy).and_then(|it| max_receive_count(it)),
        })
    }
}

impl Found {
    fn lease(&self) -> Duration {
        Duration::from_secs(self.lease.into())
    }
}

/// It is a number or a number in quotes, as whoever set it chose.
fn max_receive_count(policy: &str) -> Option<u32> {
    let policy: serde_json::Value = serde_json::from_str(policy).ok()?;
    let count = policy.get("maxReceiveCount")?.to_string();
    count.trim_matches('"').parse().ok()
}

impl fmt::Debug for Sqs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqs").finish_non_exhaustive()
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}
