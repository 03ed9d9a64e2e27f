//! Processes of the `worker` example, while everything around them fails.

use std::collections::BTreeSet;
use std::env;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

use crate::http_server::{CLOSE, HANG, Server, ok, status};
use crate::proxy::Proxy;
use crate::server::{Broker, control, id, until, variable};

const ORDERS: i64 = 50_000;

/// Counts every row that is offered, and slows each batch, so that the faults come in mid-flow.
const WATCH: &str = "
    CREATE TABLE offered (id bigint);
    CREATE FUNCTION offer() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO offered VALUES (NEW.id); RETURN NEW; END';
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END';
    CREATE TRIGGER offer BEFORE INSERT ON priced_orders FOR EACH ROW EXECUTE FUNCTION offer();
    CREATE TRIGGER dawdle AFTER INSERT ON priced_orders EXECUTE FUNCTION dawdle()";

const DROP_ONE: &str = "
    SELECT pg_terminate_backend(pid) FROM (
        SELECT pid FROM pg_stat_activity
        WHERE application_name = $1 AND state <> 'idle' ORDER BY random() LIMIT 1
    ) AS busy";

pub(crate) struct Database {
    schema: String,
    pub(crate) client: Client,
}

impl Database {
    pub(crate) async fn new() -> Self {
        // Asks for the server's folder first, so that it is never some other database that is used.
        variable("STEADLINE_POSTGRES_HOME");
        let connected = tokio_postgres::connect(&variable("DATABASE_URL"), NoTls).await;
        let (client, connection) = connected.unwrap();
        tokio::spawn(connection);
        let schema = format!("workers_{:x}", fastrand::u64(..));
        let create = format!("CREATE SCHEMA {schema}; SET search_path = {schema}");
        client.batch_execute(&create).await.unwrap();
        Self { schema, client }
    }

    pub(crate) async fn count(&self, from: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {from}");
        self.client.query_one(&query, &[]).await.unwrap().get(0)
    }

    pub(crate) fn url(&self) -> String {
        let (url, name) = (variable("DATABASE_URL"), &self.schema);
        format!("{url}?options=-csearch_path%3D{name}&application_name={name}")
    }

    fn worker(&self, broker: &str, arguments: &[&str]) -> Child {
        let tests = env::current_exe().unwrap();
        let mut command = Command::new(tests.ancestors().nth(2).unwrap().join("examples/worker"));
        let command = command.args(arguments).env("DATABASE_URL", self.url());
        let command = command
            .env("AMQP_URL", broker)
            .env("NO_PROXY", "127.0.0.1")
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let spawned = command.kill_on_drop(true).spawn();
        let mut worker = spawned.expect("`tests/services rabbitmq` builds the example");
        // This way its log is shown only if the test fails.
        let mut lines = BufReader::new(worker.stderr.take().unwrap()).lines();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                eprintln!("{line}");
            }
        });
        worker
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn each_of_50_000_messages_is_stored_once_through_a_kill_a_restart_and_dropped_connections() {
    let (mut broker, db) = (Broker::alone().await, Database::new().await);
    let rows = || db.count("priced_orders");
    broker.delete("orders").await;
    broker.delete("orders.rejected").await;
    broker.mq().declare_queue("orders").await.unwrap();
    let (proxy, direct) = (Proxy::new().await, variable("AMQP_URL"));
    let mut workers = [&proxy.url(None), &direct, &direct].map(|url| db.worker(url, &[]));
    until(async || broker.counts("orders").await.1 == 3).await;
    db.client.batch_execute(WATCH).await.unwrap();

    let overflow = format!(
        r#"{{"id":-1,"customer":0,"quantity":2,"unit_cents":{}}}"#,
        i64::MAX
    );
    let bad = [("no order", id("a")), (&overflow, id("b"))];
    broker.publish("orders", bad).await;
    until(async || broker.ready("orders.rejected").await == 2).await;
    // No row is stored until every message is in the queue.
    let lock = "BEGIN; LOCK priced_orders";
    db.client.batch_execute(lock).await.unwrap();
    let mut sender = db.worker(&direct, &["--send", &ORDERS.to_string()]);
    assert!(sender.wait().await.unwrap().success());
    db.client.batch_execute("COMMIT").await.unwrap();

    let mut dropped = 0;
    let database_faults = async {
        loop {
            sleep(Duration::from_millis(700)).await;
            dropped += db.client.execute(DROP_ONE, &[&db.schema]).await.unwrap();
        }
    };
    let other_faults = async {
        until(async || rows().await >= 5_000).await;
        // It dies with rows that are stored and not acknowledged, so those must come again.
        proxy.script().loses_acks = true;
        let acks = proxy.script().acks.len();
        until(async || proxy.script().acks.len() > acks).await;
        workers[0].kill().await.unwrap();
        workers[0] = db.worker(&direct, &[]);
        until(async || rows().await >= 15_000).await;
        control(&["stop"]).await;
        assert!(rows().await < ORDERS, "the broker stopped too late");
        broker.start_again().await;
        until(async || rows().await >= ORDERS && broker.total("orders").await == 0).await;
        until(async || broker.counts("orders").await.1 == 3).await;
    };
    tokio::select! {
        () = database_faults => {}
        () = other_faults => {}
    }

    for worker in &mut workers {
        let mut terminate = Command::new("kill");
        let terminate = terminate.arg(worker.id().unwrap().to_string());
        assert!(terminate.status().await.unwrap().success());
        assert!(worker.wait().await.unwrap().success());
    }
    let right =
        format!("priced_orders WHERE id >= 0 AND id < {ORDERS} AND cents = (1 + id % 5) * 250");
    assert_eq!((rows().await, db.count(&right).await), (ORDERS, ORDERS));
    assert_eq!(broker.total("orders").await, 0);
    assert_eq!(broker.total("orders.rejected").await, 2);
    assert!(dropped > 0);
    let repeats = db.count("offered").await - ORDERS;
    assert!(repeats > 0, "no message came twice");
    println!("{dropped} database connections were dropped, and {repeats} repeats turned away");
}

const CUSTOMERS: i64 = 50;
const STUCK: i64 = 7;

#[derive(Default)]
struct Payments {
    /// Each order, when its key is first applied.
    charged: Vec<i64>,
    keys: BTreeSet<String>,
    is_down: bool,
    is_stuck: bool,
    /// Of the requests that it has had, this share fails.
    trouble: f64,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn each_customer_is_charged_in_order_through_retries_an_outage_and_a_kill_and_none_waits_for_another()
 {
    let (broker, db) = (Broker::alone().await, Database::new().await);
    for queue in ["orders", "orders.rejected"] {
        broker.delete(queue).await;
        broker.mq().declare_queue(queue).await.unwrap();
    }
    let order = |number: i64| {
        let customer = number % CUSTOMERS;
        (
            format!(r#"{{"id":{number},"customer":{customer},"quantity":1,"unit_cents":1}}"#),
            id(number),
        )
    };
    let payments = Arc::new(Mutex::new(Payments {
        is_stuck: true,
        ..Payments::default()
    }));
    let (state, bank) = (|| payments.lock().unwrap(), payments.clone());
    let server = Server::new(move |request, number| {
        let (mut bank, id) = (bank.lock().unwrap(), request.json()["id"].as_i64().unwrap());
        let fails = fastrand::Rng::with_seed(number as u64).f64() < bank.trouble;
        if bank.is_down || (fails && number % 2 == 0) {
            return status(503);
        } else if bank.is_stuck && id % CUSTOMERS == STUCK {
            return HANG;
        } else if bank.keys.insert(request.headers["idempotency-key"].clone()) {
            bank.charged.push(id);
        }
        if fails { CLOSE } else { ok("") }
    });
    let server = server.await;
    let start = || db.worker(&variable("AMQP_URL"), &["--payments", &server.url("/")]);

    // Every other order is charged while the first of the stuck customer's has had no answer.
    broker.publish("orders", (0..1000).map(order)).await;
    let mut worker = start();
    until(async || state().charged.len() == 980).await;
    let seen = server.seen();
    assert_eq!(seen.len(), 981);
    let gap = seen.windows(2).map(|it| it[1].at - it[0].at).max();
    println!("beside a stuck customer, the longest wait between charges was {gap:?}");

    (state().is_stuck, state().trouble) = (false, 0.05);
    broker.publish("orders", (1000..4000).map(order)).await;
    until(async || state().charged.len() >= 1500).await;
    state().is_down = true;
    sleep(Duration::from_secs(3)).await;
    state().is_down = false;
    until(async || state().charged.len() >= 2500).await;
    worker.kill().await.unwrap();
    assert!(state().charged.len() < 4000, "the kill came too late");
    let _worker = start();
    until(async || broker.total("orders").await == 0 && state().charged.len() >= 4000).await;

    let mut charged = state().charged.clone();
    charged.sort_by_key(|id| id % CUSTOMERS);
    let in_order = (0..CUSTOMERS).flat_map(|first| (first..4000).step_by(CUSTOMERS as usize));
    assert!(charged.into_iter().eq(in_order));
    assert_eq!(broker.total("orders.rejected").await, 0);
    assert_eq!(db.count("priced_orders").await, 4000);
}
