//! The suite for queues, on the mock.

use std::time::Duration;

use steadline_connectors::conformance::{Backend, Fault, Queued, suite};
use steadline_connectors::queue::{Inbox, Outbox, Queue};
use steadline_connectors::service_bus::ServiceBus;

use crate::azure::count;
use crate::mock::{Mock, QUEUE};

suite!(queue for Mock);

const LOCK: Duration = Duration::from_secs(5);

impl Backend for Mock {
    const OUTAGE: Duration = Duration::from_millis(500);

    async fn create() -> Self {
        Self::new(LOCK).await
    }

    fn address(&self) -> String {
        Mock::address(self)
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.state().fault = fault.filter(|it| *it != Fault::Outage);
        self.proxy
            .set_fault(fault.filter(|it| *it == Fault::Outage));
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.state().faults_met + self.proxy.faults_met())
    }
}

impl Queued for Mock {
    const LEASE: Option<Duration> = Some(LOCK);
    const COUNTS_RELEASES: bool = false;

    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<>> {
        ServiceBus::new(address).unwrap().queue(QUEUE)
    }

    async fn count(&self) -> usize {
        count(&format!("{};EntityPath={QUEUE}", Mock::address(self))).await
    }
}
