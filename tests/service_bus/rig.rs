//! A sink that a test can hold up, and what a bare client needs.

use std::sync::Arc;
use std::time::Duration;

use fe2o3_amqp::types::messaging::{Body, Message};
use fe2o3_amqp::types::primitives::Value;
use steadline::{Context, Failure, Job, Node, Pipeline, Report, RunError, Sink};
use steadline_connectors::conformance::{Action, Fault, Protocol};
use steadline_connectors::queue::{Inbox, Queue};
use steadline_connectors::service_bus::{Entity, ServiceBus};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::mock::{Mock, QUEUE};
use crate::namespace::Amqp;

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// A lock that does not run out during a test.
pub(crate) const LONG: Duration = Duration::from_secs(300);

pub(crate) fn queue(mock: &Mock) -> Queue<Entity> {
    ServiceBus::new(&mock.address()).unwrap().queue(QUEUE)
}

pub(crate) async fn until(mut is_so: impl FnMut() -> bool) {
    let waiting = async {
        while !is_so() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, waiting)
        .await
        .expect("it never came about");
}

/// Notes each number that it is given, and then waits while it is held.
#[derive(Clone, Default)]
pub(crate) struct Desk {
    begun: Arc<std::sync::Mutex<Vec<u64>>>,
    is_held: watch::Sender<bool>,
}

impl Desk {
    pub(crate) fn hold(&self, is_held: bool) {
        self.is_held.send_replace(is_held);
    }

    pub(crate) fn begun(&self) -> Vec<u64> {
        self.begun.lock().unwrap().clone()
    }

    pub(crate) fn after(&self, numbers: Pipeline<u64>) -> Job {
        numbers.to(Node::sink("desk", self.clone()))
    }

    /// Reads the mock's queue until `script` has ended and it is empty.
    pub(crate) async fn empty(
        &self,
        mock: &Mock,
        queue: Queue<impl Inbox>,
        script: impl Future,
    ) -> Result<Report, RunError> {
        let job = self.after(Pipeline::new(queue.source()));
        job.run_until(then_empty(mock, script), PATIENCE).await
    }
}

pub(crate) async fn then_empty(mock: &Mock, script: impl Future) {
    script.await;
    until(|| mock.state().entity(QUEUE).messages.is_empty()).await;
}

impl Sink for Desk {
    type Item = u64;

    async fn write(&mut self, &number: &u64, _: &Context) -> Result<(), Failure> {
        self.begun.lock().unwrap().push(number);
        _ = self.is_held.subscribe().wait_for(|is_held| !is_held).await;
        Ok(())
    }
}

pub(crate) fn amqp(body: Body<Value>) -> Amqp {
    Message::builder().body(body).build()
}

pub(crate) fn map<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Map(
        fields
            .into_iter()
            .map(|(name, it)| (name.into(), it))
            .collect(),
    )
}

pub(crate) fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    match map {
        Value::Map(map) => map.get(&Value::from(name)),
        _ => None,
    }
}

/// AMQP 1.0, in which a transfer sends a message and a flow asks for some.
#[derive(Clone)]
pub(crate) struct Frames;

const FLOW: [u8; 3] = [0, 0x53, 0x13];
const TRANSFER: [u8; 3] = [0, 0x53, 0x14];

impl Protocol for Frames {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        Some(match bytes.first_chunk()? {
            b"AMQP" => 8,
            &size => u32::from_be_bytes(size) as usize,
        })
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        assert_eq!(fault, Fault::LostReply, "only the mock makes the others");
        match request.get(8..11) {
            Some(kind) if kind == FLOW || kind == TRANSFER => Action::LoseReply,
            _ => Action::Pass,
        }
    }
}
