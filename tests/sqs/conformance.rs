//! The suite for queues, on each kind.

use std::time::Duration;

use steadline_connectors::conformance::{Backend, Fault, Proxy, Queued, suite};
use steadline_connectors::queue::{self, Inbox, Outbox};

use crate::server::{HTTP, Queue, proxy, sqs};

mod standard {
    use super::*;

    suite!(#[ignore = "needs moto"] queue for Moto<false>);
}

mod fifo {
    use super::*;

    suite!(#[ignore = "needs moto"] queue for Moto<true>);
}

struct Moto<const FIFO: bool> {
    queue: Queue,
    proxy: Proxy,
}

impl<const FIFO: bool> Backend for Moto<FIFO> {
    async fn create() -> Self {
        Self {
            queue: Queue::new(FIFO, &[("VisibilityTimeout", "5")]).await,
            proxy: proxy(HTTP).await,
        }
    }

    fn address(&self) -> String {
        format!("{} {}", self.proxy.port(), self.queue.name)
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl<const FIFO: bool> Queued for Moto<FIFO> {
    const LEASE: Option<Duration> = Some(Duration::from_secs(5));

    fn queue(address: &str) -> queue::Queue<impl Inbox + Outbox + use<FIFO>> {
        let (port, name) = address.split_once(' ').unwrap();
        sqs(port.parse().unwrap()).queue(name)
    }

    async fn count(&self) -> usize {
        self.queue.count().await
    }
}
