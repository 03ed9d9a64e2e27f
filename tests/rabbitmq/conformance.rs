//! The suite for queues. AMQP has no answer that throttles.

use std::time::Duration;

use steadline_connectors::conformance::{Action, Backend, Fault, Protocol, Proxy, Queued, suite};
use steadline_connectors::queue::{Inbox, Outbox, Queue};
use steadline_connectors::rabbitmq::RabbitMq;

use crate::server::{self, Broker};

suite!(#[ignore = "needs RabbitMQ"] queue for Classic:
    undisturbed, lost_reply, outage, bad_row, one_layer, redelivery, release, extend);

const CONSUME: [u8; 4] = [0, 60, 0, 20];
const PUBLISH: [u8; 4] = [0, 60, 0, 40];
const TX_SELECT: [u8; 4] = [0, 90, 0, 10];

/// `connection.close`, with the code 320 of a broker that is shutting down.
const CLOSE: [u8; 19] = [
    1, 0, 0, 0, 0, 0, 11, 0, 10, 0, 50, 1, 64, 0, 0, 0, 0, 0, 0xce,
];

#[derive(Clone, Default)]
struct Amqp {
    /// The channel on which a source asks for its rights.
    asks_on: Option<u8>,
}

fn frame(bytes: &[u8]) -> Option<usize> {
    Some(8 + u32::from_be_bytes(bytes.get(3..7)?.try_into().unwrap()) as usize)
}

impl Protocol for Amqp {
    /// A publish counts as one request, with its header and its body.
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        if bytes.starts_with(b"AMQP") {
            return Some(8);
        }
        let method = frame(bytes)?;
        if bytes[0] != 1 || bytes.get(7..11)? != PUBLISH {
            return Some(method);
        }
        let header = bytes.get(method..)?;
        let body = u64::from_be_bytes(header.get(11..19)?.try_into().unwrap()) as usize;
        Some(method + frame(header)? + if body > 0 { body + 8 } else { 0 })
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        let method = request.get(7..11).filter(|_| request[0] == 1);
        if method.is_some_and(|it| it == TX_SELECT) {
            self.asks_on = Some(request[2]);
        }
        let is_for_rows = method.is_some_and(|it| it == CONSUME || it == PUBLISH);
        match fault {
            _ if !is_for_rows || self.asks_on == Some(request[2]) => Action::Pass,
            Fault::LostReply => Action::LoseReply,
            _ => Action::Answer(CLOSE.into()),
        }
    }
}

struct Classic {
    broker: Broker,
    name: String,
    proxy: Proxy,
}

impl Backend for Classic {
    const OUTAGE: Duration = Duration::from_millis(500);

    async fn create() -> Self {
        let broker = Broker::shared().await;
        let name = broker.queue().await;
        let proxy = Proxy::new(server::uri().authority.port, Amqp::default()).await;
        Self {
            broker,
            name,
            proxy,
        }
    }

    fn address(&self) -> String {
        let mut uri = server::uri();
        uri.authority.port = self.proxy.port();
        format!("{uri} {}", self.name)
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl Queued for Classic {
    const LEASE: Option<Duration> = None;

    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<>> {
        let (url, name) = address.split_once(' ').unwrap();
        Queue::from(RabbitMq::new(url).unwrap().queue(name))
    }

    async fn count(&self) -> usize {
        match self.broker.counts(&self.name).await {
            // Only the slow way shows what a consumer holds.
            (0, 1..) => self.broker.total(&self.name).await as usize,
            (ready, _) => ready as usize,
        }
    }
}
