//! The moto that `tests/services` has started, reached without the connector.

use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{Job, Report, sink};
use steadline_connectors::conformance::{Http, Protocol, Proxy};
use steadline_connectors::sqs::Sqs;
use steadline_connectors::sqs::sdk::config::{BehaviorVersion, Credentials, Region};
use steadline_connectors::sqs::sdk::types::QueueAttributeName;
use steadline_connectors::sqs::sdk::{Client, Config};
use tokio::time::{Instant, sleep};

pub(crate) fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `tests/services sqs`"))
}

pub(crate) fn port() -> u16 {
    variable("STEADLINE_MOTO_PORT").parse().unwrap()
}

/// It has its own address and credentials, so the SDK looks nowhere else.
pub(crate) fn config(port: u16) -> Config {
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("tester", "secret", None, None, "tests"))
        .endpoint_url(format!("http://127.0.0.1:{port}"))
        .build()
}

pub(crate) fn sqs(port: u16) -> Sqs {
    Sqs::new(config(port)).unwrap()
}

pub(crate) async fn proxy(protocol: impl Protocol) -> Proxy {
    Proxy::new(port(), protocol).await
}

pub(crate) const HTTP: Http = Http {
    is_for_rows: |head| head.contains(".SendMessage") || head.contains(".ReceiveMessage"),
    throttle: "400 Bad Request\r\nx-amzn-errortype: RequestThrottled",
};

pub(crate) struct Queue {
    pub(crate) client: Client,
    pub(crate) name: String,
    pub(crate) url: String,
}

impl Queue {
    pub(crate) async fn new(is_fifo: bool, attributes: &[(&str, &str)]) -> Self {
        let client = Client::from_conf(config(port()));
        let suffix = if is_fifo { ".fifo" } else { "" };
        let name = format!("test-{:x}{suffix}", fastrand::u64(..));
        let mut request = client.create_queue().queue_name(&name);
        for &(name, value) in attributes
            .iter()
            .chain(is_fifo.then_some(&("FifoQueue", "true")))
        {
            request = request.attributes(name.into(), value);
        }
        let url = request.send().await.unwrap().queue_url.unwrap();
        Self { client, name, url }
    }

    async fn attributes<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        let names = names.map(QueueAttributeName::from);
        let request = self.client.get_queue_attributes().queue_url(&self.url);
        let answer = request
            .set_attribute_names(Some(names.to_vec()))
            .send()
            .await;
        let all = answer.unwrap().attributes.unwrap();
        names.map(|it| all[&it].clone())
    }

    /// A policy that moves a message here after so many deliveries.
    pub(crate) async fn redrive_after(&self, deliveries: u32) -> String {
        let [arn] = self.attributes(["QueueArn"]).await;
        format!(r#"{{"deadLetterTargetArn":"{arn}","maxReceiveCount":{deliveries}}}"#)
    }

    /// How many messages can be received, and how many are hidden.
    pub(crate) async fn counts(&self) -> [usize; 2] {
        let names = [
            "ApproximateNumberOfMessages",
            "ApproximateNumberOfMessagesNotVisible",
        ];
        self.attributes(names).await.map(|it| it.parse().unwrap())
    }

    pub(crate) async fn count(&self) -> usize {
        self.counts().await.iter().sum()
    }

    pub(crate) async fn is_empty(&self) {
        until(async || self.count().await == 0).await;
    }

    /// Runs `job` until nothing is left here.
    pub(crate) async fn empty_by(&self, job: Job) -> Report {
        job.run_until(self.is_empty(), GRACE).await.unwrap()
    }
}

pub(crate) const GRACE: Duration = Duration::from_secs(60);

#[track_caller]
pub(crate) fn until(mut condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    let (caller, began) = (std::panic::Location::caller(), Instant::now());
    async move {
        while !condition().await {
            assert!(began.elapsed().as_secs() < 900, "{caller} never came true");
            sleep(Duration::from_millis(200)).await;
        }
    }
}

pub(crate) type Kept<T> = Arc<Mutex<Vec<T>>>;

#[sink]
pub(crate) fn keep<T: Send + Sync + 'static>(item: T, all: &Kept<T>) {
    all.lock().unwrap().push(item);
}
