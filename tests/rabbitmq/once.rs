//! A message that is delivered again is not written again, or its job is refused.

use std::future::pending;

use steadline::Pipeline;
use steadline_connectors::postgres::Postgres;
use steadline_connectors::rabbitmq::RabbitMq;

use crate::payments::{Bank, PAYMENTS, Payer, Receipt, charge};
use crate::rig::{Running, assert_says};
use crate::server::{Broker, until, uri};
use crate::workers::Database;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn fifty_kills_among_three_copies_double_no_charge() {
    if let Some((payer, setting)) = Payer::of_this_process() {
        let (queue, url) = setting.split_once(' ').unwrap();
        let (mq, db) = (
            RabbitMq::new(&uri().to_string()).unwrap(),
            Postgres::new(url).unwrap(),
        );
        let (store, receipts) = (db.store("payments"), db.table("receipts"));
        let job = Pipeline::new(mq.queue(queue).source::<i64>())
            .then(charge(payer).dead_letters(store.dead_letters()))
            .to(receipts.insert_or_ignore(["id", "number"], |it: &Receipt| [&it.id, &it.number]));
        job.store(store).run().await.unwrap();
        return pending().await;
    }
    let (broker, db) = (Broker::alone().await, Database::new().await);
    let table = "CREATE TABLE receipts (id bigint, number bigint PRIMARY KEY)";
    db.client.batch_execute(table).await.unwrap();
    let queue = broker.queue().await;
    broker.fill(&queue, 0..PAYMENTS as u64).await;
    let test = "once::fifty_kills_among_three_copies_double_no_charge";
    let bank = Bank::open(test, format!("{queue} {}", db.url())).await;
    let _copies: [_; 3] = bank.kill_often().await;
    until(async || broker.ready(&queue).await == 0 && broker.total(&queue).await == 0).await;

    let rows = db.client.query("TABLE receipts", &[]).await.unwrap();
    let letters = db
        .client
        .query_scalar("SELECT letter FROM steadline_letters", &[])
        .await;
    bank.audit(
        rows.iter().map(|it| (it.get(0), it.get(1))).collect(),
        letters.unwrap(),
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn a_table_takes_messages_only_with_a_key_a_store_or_consent() {
    for (key, has_store, consents, rows) in [
        ("", false, false, None),
        ("", false, true, Some(6)),
        ("", true, false, Some(3)),
        // The row that has NULL in its key fails, since it would be let in twice.
        ("UNIQUE", false, false, Some(2)),
    ] {
        let (broker, tables) = (Broker::shared().await, Database::new().await);
        let create = format!("CREATE TABLE events (id bigint {key})");
        tables.client.batch_execute(&create).await.unwrap();
        let (queue, db) = (broker.queue().await, Postgres::new(&tables.url()).unwrap());
        for _ in 0..2 {
            broker.fill(&queue, 0..3).await;
            let table = if consents {
                db.table("events").at_least_once()
            } else {
                db.table("events")
            };
            let table = table.computed("id", |id: &i64| Some(*id).filter(|&id| id != 0));
            let sink = table
                .insert_or_ignore([], |_| [])
                .dead_letters(db.store("job").dead_letters());
            let job = Pipeline::new(broker.mq().queue(&queue).source::<i64>()).to(sink);
            let run = Running::start(if has_store {
                job.store(db.store("job"))
            } else {
                job
            });
            if rows.is_none() {
                assert_says(&run.end().await.unwrap_err(), "at_least_once");
                continue;
            }
            until(async || broker.total(&queue).await == 0).await;
            run.stop().await.unwrap();
        }
        assert_eq!(tables.count("events").await, rows.unwrap_or(0));
    }
}
