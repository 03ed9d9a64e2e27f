use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lapin::BasicProperties;

use crate::broker::{Broker, until, variable};
use crate::server::{Seen, ok};
use crate::{Api, ITEMS, assert_fails_with, be_the_recipe_if_told, recipe};

include!(concat!(env!("OUT_DIR"), "/recipe_2.rs"));

#[tokio::test]
#[ignore = "needs RabbitMQ; run `tests/services rabbitmq`"]
async fn every_payment_is_charged_once() {
    be_the_recipe_if_told(main);
    let broker = Broker::shared().await;
    broker.mq().declare_queue("payments").await.unwrap();
    let payment = |id| {
        (
            format!(r#"{{"id": {id}, "cents": 100}}"#),
            BasicProperties::default(),
        )
    };
    broker.publish("payments", (0..ITEMS).map(payment)).await;

    let charges = Arc::new(Mutex::new(HashMap::new()));
    let ledger = charges.clone();
    let charge = move |seen: &Seen| {
        let (key, id) = (
            seen.headers["idempotency-key"].clone(),
            seen.json()["id"].as_u64(),
        );
        ledger.lock().unwrap().insert(key, id.unwrap());
        ok("")
    };
    let api = Api::new(402, charge).await;
    let mut worker = recipe("payments::every_payment_is_charged_once");
    worker
        .env("AMQP_URL", variable("AMQP_URL"))
        .env("CHARGES_URL", api.server.url("/charges"));
    assert_fails_with(&mut worker, "HTTP 402").await;
    api.reopen_the_account();
    let _running = worker.spawn().unwrap();

    let charged = || Vec::from_iter(charges.lock().unwrap().values().copied());
    until(async || charged().len() as u64 >= ITEMS).await;
    let mut charged = charged();
    charged.sort_unstable();
    assert_eq!(charged, Vec::from_iter(0..ITEMS));
    assert_eq!(broker.ready("payments.failed").await, 0);
}
