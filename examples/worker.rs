//! Prices orders from a RabbitMQ queue and stores them in PostgreSQL. Run as many as you like.
//!
//! A message is acknowledged only once its row is committed, so a worker that dies loses nothing.
//! Its last messages go to another worker, and the table's key turns away any that were stored.
//! A message that is not an order, or cannot be priced, goes to the queue `orders.rejected`.
//!
//! With `--payments`, each order is charged first. One worker charges each customer's orders in
//! their order, and many customers at once.
//!
//!     tests/services postgres rabbitmq -- bash
//!     cargo run --features servers --example worker -- --send 50000
//!     cargo run --features servers --example worker & cargo run --features servers --example worker

use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use serde::{Deserialize, Serialize};
use steadline::{Pipeline, Report, transform};
use steadline_connectors::broker::Encoder;
use steadline_connectors::http::{self, Client};
use steadline_connectors::postgres::Postgres;
use steadline_connectors::rabbitmq::RabbitMq;

const ORDERS: &str = "orders";
const REJECTED: &str = "orders.rejected";

/// Without the lock, two workers that start together would both try to create the table.
const CREATE_TABLE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('priced_orders'));
    CREATE TABLE IF NOT EXISTS priced_orders (id bigint PRIMARY KEY, cents bigint NOT NULL)";

/// Prices orders from the broker at AMQP_URL into the database at DATABASE_URL, until it is stopped.
#[derive(Parser)]
struct Flags {
    /// Publish this many orders instead, and exit
    #[arg(long)]
    send: Option<u32>,

    /// Charge each order with a POST to this URL, which must honour idempotency keys
    #[arg(long, value_name = "URL")]
    payments: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    customer: u32,
    quantity: i64,
    unit_cents: i64,
}

#[derive(Clone, Serialize)]
struct Priced {
    id: i64,
    customer: u32,
    cents: i64,
}

#[transform]
fn price(order: &Order) -> anyhow::Result<Priced> {
    let cents = order.quantity.checked_mul(order.unit_cents);
    Ok(Priced {
        id: order.id,
        customer: order.customer,
        cents: cents.context("the total is too large")?,
    })
}

fn customer(order: &Priced) -> u32 {
    order.customer
}

#[transform(concurrency = 32, order_by = customer, on_item_failure = dead_letter)]
async fn charge(order: &Priced, client: &Client, url: String) -> Result<Priced, http::Error> {
    let request = client.post(url).json(order).idempotency_key(order.id);
    request.send().await?;
    Ok(order.clone())
}

async fn work(mq: &RabbitMq, payments: Option<String>) -> anyhow::Result<Report> {
    let db = Postgres::new(&variable("DATABASE_URL")?)?.with_tokens();
    db.commit(async |tx| Ok(tx.batch_execute(CREATE_TABLE).await?))
        .await?;

    let rejected = || mq.queue(REJECTED);
    let unreadable = rejected().sink_with(Encoder::message().letters());
    let unpriced = rejected().sink_with(Encoder::<Order>::json().letters());
    let table = db.table("priced_orders");
    let store = table.insert_or_ignore(["id", "cents"], |it: &Priced| [&it.id, &it.cents]);

    let orders = mq.queue(ORDERS).source::<Order>().dead_letters(unreadable);
    let mut priced = Pipeline::new(orders).then(price().dead_letters(unpriced));
    if let Some(url) = payments {
        let unpaid = rejected().sink_with(Encoder::<Priced>::json().letters());
        priced = priced.then(charge(Client::new()?, url).dead_letters(unpaid));
    }
    let job = priced.to(store.batch(500));
    Ok(job
        .run_until(steadline::stop_signal(), Duration::from_secs(20))
        .await?)
}

async fn send(mq: &RabbitMq, orders: u32) -> anyhow::Result<Report> {
    let orders = (0..i64::from(orders)).map(|id| Order {
        id,
        customer: (id % 1000) as u32,
        quantity: 1 + id % 5,
        unit_cents: 250,
    });
    let queue = mq.queue(ORDERS).at_least_once().sink::<Order>();
    Ok(Pipeline::iter(orders).to(queue).run().await?)
}

fn variable(name: &str) -> anyhow::Result<String> {
    let advice = "or run this under `tests/services postgres rabbitmq -- bash`";
    std::env::var(name).with_context(|| format!("set {name}, {advice}"))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();

    let mq = RabbitMq::new(&variable("AMQP_URL")?)?;
    mq.declare_queue(ORDERS).await?;
    mq.declare_queue(REJECTED).await?;

    let report = match flags.send {
        Some(orders) => send(&mq, orders).await?,
        None => work(&mq, flags.payments).await?,
    };
    println!("{report}");
    Ok(())
}
