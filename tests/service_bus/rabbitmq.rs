//! The protocol, against an implementation that shares no code with the client: RabbitMQ 4.

use std::env;
use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use lapin::uri::AMQPUri;
use steadline::{Pipeline, Verdict};
use steadline_connectors::conformance::{Backend, Fault, Proxy, Queued, suite};
use steadline_connectors::queue::{Inbox, Outbox, Queue};
use steadline_connectors::service_bus::{Entity, ServiceBus};
use tokio::process::Command;

use crate::messages::round_trip;
use crate::rig::{Desk, Frames, PATIENCE, until};

suite!(#[ignore = "needs RabbitMQ 4"] queue for Rabbit:
    undisturbed, lost_reply, outage, bad_row, redelivery, release, extend);

struct Rabbit {
    name: String,
    proxy: Proxy,
}

fn uri() -> AMQPUri {
    env::var("AMQP_URL").unwrap().parse().unwrap()
}

fn queue(address: &str) -> Queue<Entity> {
    let (address, name) = address.split_once(' ').unwrap();
    ServiceBus::new(address)
        .unwrap()
        .queue(&format!("/queues/{name}"))
}

impl Backend for Rabbit {
    const OUTAGE: Duration = Duration::from_millis(500);

    async fn create() -> Self {
        let name = format!("service-bus-{:016x}", fastrand::u64(..));
        let connection = lapin::Connection::connect_uri(uri(), Default::default()).await;
        let connection = connection.unwrap();
        let (channel, durable) = (
            connection.create_channel().await.unwrap(),
            QueueDeclareOptions::durable(),
        );
        channel
            .queue_declare((*name).into(), durable, Default::default())
            .await
            .unwrap();
        let proxy = Proxy::new(uri().authority.port, Frames).await;
        Self { name, proxy }
    }

    fn address(&self) -> String {
        let (port, user) = (self.proxy.port(), uri().authority.userinfo);
        format!(
            "Endpoint=sb://127.0.0.1:{port};UseDevelopmentEmulator=true;SharedAccessKeyName={};SharedAccessKey={} {}",
            user.username, user.password, self.name
        )
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl Queued for Rabbit {
    const LEASE: Option<Duration> = None;
    const COUNTS_RELEASES: bool = false;

    fn queue(address: &str) -> Queue<impl Inbox + Outbox + use<>> {
        queue(address)
    }

    async fn count(&self) -> usize {
        let mut control = Command::new(env::var("STEADLINE_RABBITMQ_HOME").unwrap() + "/control");
        let table = control.args(["list_queues", "name", "messages"]).output();
        let table = String::from_utf8(table.await.unwrap().stdout).unwrap();
        let row = table.lines().find_map(|row| row.strip_prefix(&self.name));
        row.unwrap().trim().parse().unwrap()
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ 4"]
async fn a_message_comes_back_whole() {
    let rabbit = Rabbit::create().await;
    round_trip(queue(&rabbit.address()), queue(&rabbit.address())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ 4"]
async fn more_messages_than_a_sessions_window_keep_their_order_and_leave_the_queue() {
    const MESSAGES: u64 = 12_000;
    let (rabbit, desk) = (Rabbit::create().await, Desk::default());
    let queue = || queue(&rabbit.address());
    Pipeline::iter(0..MESSAGES)
        .to(queue().sink())
        .await
        .unwrap();
    let job = desk.after(Pipeline::new(queue().source()));
    let has_all = until(|| desk.begun().len() as u64 >= MESSAGES);
    job.run_until(has_all, PATIENCE).await.unwrap();
    assert!(desk.begun().into_iter().eq(0..MESSAGES));
    assert_eq!((rabbit.count().await, rabbit.proxy.connections()), (0, 2));
}

#[tokio::test]
#[ignore = "needs RabbitMQ 4"]
async fn a_missing_queue_or_a_wrong_key_fails_at_once() {
    let rabbit = Rabbit::create().await;
    let missing = rabbit.address() + "-missing";
    for address in [missing, rabbit.address().replace("Key=", "Key=wrong")] {
        let reading = Pipeline::new(queue(&address).source::<u64>()).discard();
        let writing = Pipeline::iter([1]).to(queue(&address).sink());
        for job in [reading, writing] {
            assert_eq!(job.await.unwrap_err().verdict(), Verdict::Fatal);
        }
    }
    assert_eq!(rabbit.proxy.connections(), 4);
}
