//! The checks that need no fault, on a queue of the real service that `STEADLINE_SERVICE_BUS` names.

use std::sync::Arc;
use std::time::Duration;

use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::message::__private::Deserializable;
use fe2o3_amqp::types::messaging::{ApplicationProperties, Body, Message, Properties};
use fe2o3_amqp::types::primitives::{SimpleValue, Value};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use rustls_platform_verifier::BuilderVerifierExt;
use steadline::Pipeline;
use steadline_connectors::broker::Decoder;
use steadline_connectors::conformance::{Backend, Fault, Queued, suite};
use steadline_connectors::queue::{Inbox, Outbox, Queue};
use steadline_connectors::service_bus::ServiceBus;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::namespace::Amqp;
use crate::rig::{PATIENCE, field, map};

suite!(#[ignore = "needs STEADLINE_SERVICE_BUS"] queue for Azure:
    undisturbed, bad_row, redelivery, release, extend);

struct Azure(String);

fn part<'a>(address: &'a str, name: &str) -> Option<&'a str> {
    (address.split(';')).find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
}

impl Backend for Azure {
    async fn create() -> Self {
        let address = std::env::var("STEADLINE_SERVICE_BUS").expect("STEADLINE_SERVICE_BUS is set");
        let is_empty = async {
            while count(&address).await > 0 {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let left_over = Pipeline::new(Self::queue(&address).source_with(Decoder::bytes()));
        left_over
            .discard()
            .run_until(is_empty, PATIENCE)
            .await
            .unwrap();
        Self(address)
    }

    fn address(&self) -> String {
        self.0.clone()
    }

    async fn set_fault(&self, _: Option<Fault>) {
        unreachable!("none of these checks makes a fault");
    }

    async fn faults_met(&self) -> Option<usize> {
        None
    }
}

impl Queued for Azure {
    const LEASE: Option<Duration> = Some(Duration::from_secs(5));
    const COUNTS_RELEASES: bool = false;

    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<>> {
        let name = part(address, "EntityPath").expect("the connection string is a queue's own");
        ServiceBus::new(address).unwrap().queue(name)
    }

    async fn count(&self) -> usize {
        count(&self.0).await
    }
}

async fn open(address: &str) -> anyhow::Result<fe2o3_amqp::connection::ConnectionHandle<()>> {
    let part = |name| part(address, name).unwrap_or_default();
    let host = part("Endpoint")
        .trim_start_matches("sb://")
        .trim_end_matches('/');
    let builder = Connection::builder().container_id("tests").hostname(host);
    let builder = builder.sasl_profile((part("SharedAccessKeyName"), part("SharedAccessKey")));
    if part("UseDevelopmentEmulator") == "true" {
        return Ok(builder
            .open_with_stream(TcpStream::connect(host).await?)
            .await?);
    }
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?;
    let tls = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let stream = tls.connect(
        host.to_owned().try_into()?,
        TcpStream::connect((host, 5671)).await?,
    );
    Ok(builder.open_with_stream(stream.await?).await?)
}

/// Peeks at every message of the queue, which shows the locked ones too.
pub(crate) async fn count(address: &str) -> usize {
    let mut connection = Box::pin(open(address)).await.unwrap();
    let mut session = Session::begin(&mut connection).await.unwrap();
    let node = format!("{}/$management", part(address, "EntityPath").unwrap());
    let mut requests = Sender::attach(&mut session, "requests", &node)
        .await
        .unwrap();
    let replies = Receiver::builder().name("replies").auto_accept(true);
    let mut replies = replies
        .source(&node)
        .target("replies")
        .attach(&mut session)
        .await
        .unwrap();

    let (mut count, mut next) = (0, 0_i64);
    loop {
        let operation =
            ApplicationProperties::builder().insert("operation", "com.microsoft:peek-message");
        let request = Message::builder()
            .properties(
                Properties::builder()
                    .message_id(next as u64)
                    .reply_to("replies")
                    .build(),
            )
            .application_properties(operation.build())
            .value(map([
                ("from-sequence-number", next.into()),
                ("message-count", 250.into()),
            ]));
        requests.send(request.build()).await.unwrap();
        let reply = replies.recv::<Body<Value>>().await.unwrap().into_message();
        let status = reply
            .application_properties
            .unwrap()
            .get("statusCode")
            .cloned();
        assert!(
            matches!(status, Some(SimpleValue::Int(200 | 204))),
            "a peek was answered {status:?}"
        );
        let body = reply.body.try_into_value().unwrap_or_default();
        let Some(Value::List(page)) = field(&body, "messages") else {
            return count;
        };
        let Some(Value::Binary(last)) = page.last().and_then(|it| field(it, "message")) else {
            return count;
        };
        let Deserializable::<Amqp>(last) = serde_amqp::from_slice(last).unwrap();
        let annotations = last.message_annotations.unwrap();
        let Some(&Value::Long(last)) = annotations.get(&OwnedKey::from("x-opt-sequence-number"))
        else {
            panic!("a sequence number is a long");
        };
        (count, next) = (count + page.len(), last + 1);
    }
}
