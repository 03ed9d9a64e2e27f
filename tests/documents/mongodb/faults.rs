//! The server's own fail points, and a change of primary.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use mongodb::bson::{Document, doc};
use steadline::{OnItemFailure, Pipeline, Verdict};
use steadline_connectors::conformance::{Link, Proxy, Side, read_frame};
use steadline_connectors::mongodb::{MongoDb, Resilience};
use tokio::io::AsyncWriteExt;

use super::server::{Shop, admin, direct_url, numbered, ports, standalone_port, until_done, url};
use crate::rig::{expect_fatal, load};

fn failing_url() -> String {
    url() + "&appName=failing"
}

/// Fails the next `times` of `command`, and gives how often the fail point has been met before.
async fn fail(shop: &Shop, command: &str, times: i32, mut how: Document) -> i64 {
    how.extend(doc! { "failCommands": [command], "appName": "failing" });
    let set = doc! { "configureFailPoint": "failCommand", "mode": { "times": times }, "data": how };
    let primary = admin(&direct_url(shop.primary)).await;
    let reply = primary.run_command(set).await.unwrap();
    let count = reply.get("count").unwrap();
    count.as_i64().or(count.as_i32().map(i64::from)).unwrap()
}

async fn heal(shop: &Shop) -> i64 {
    fail(shop, "none", 0, doc! {}).await
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_write_that_may_have_landed_is_there_once() {
    let shop = Shop::alone().await;
    shop.unique_index("n").await;
    let with_ids = Vec::from_iter((0..50).map(|n| doc! { "n": n, "_id": n }));
    for how in [
        doc! { "closeConnection": true },
        doc! { "errorCode": 10107 },
        doc! { "writeConcernError": { "code": 64, "errmsg": "" } },
    ] {
        for (command, documents) in [
            ("insert", numbered(50)),
            ("insert", with_ids.clone()),
            ("update", numbered(50)),
        ] {
            let before = fail(&shop, command, 2, how.clone()).await;
            let items = shop.items_at(&failing_url());
            let sink = match command {
                "insert" => items.insert(),
                _ => items.upsert(["n"]),
            };
            assert_eq!(load(sink, documents).await, []);
            assert_eq!(heal(&shop).await - before, 2);
            assert_eq!(shop.numbers().await, Vec::from_iter(0..50));
            shop.bare().delete_many(doc! {}).await.unwrap();
        }
    }
}

async fn message(side: &mut Side) -> std::io::Result<Vec<u8>> {
    let rest = |length: &[u8]| u32::from_le_bytes(length.try_into().unwrap()) as usize - 4;
    read_frame(&mut side.from, 4, rest).await
}

/// Upserts two versions of a document, and then lets the first attempt reach the server. Gives its reply.
async fn upsert_late(port: u16, url: fn(u16) -> String, database: &str) -> Document {
    let held = Arc::new(Mutex::new(None));
    let late = held.clone();
    // It keeps the first upsert with its connection to the server, and hangs up on the client.
    let relay = move |link: Link| {
        let held = held.clone();
        async move {
            let (mut client, mut server) = link.open().await?;
            loop {
                let request = message(&mut client).await?;
                if request[26..].starts_with(b"update\0") && held.lock().unwrap().is_none() {
                    *held.lock().unwrap() = Some((request, server));
                    return Ok(());
                }
                server.to.write_all(&request).await?;
                client.to.write_all(&message(&mut server).await?).await?;
            }
        }
    };
    let proxy = Proxy::with_relay(port, relay).await;
    let mongo = MongoDb::new(&(url(proxy.port()) + "&serverMonitoringMode=poll")).unwrap();
    let sink = mongo.collection(database, "items").upsert(["_id"]).batch(1);
    let versions = [1, 2].map(|n| doc! { "_id": 0, "n": n });
    assert_eq!(load(sink, versions.to_vec()).await, []);

    let (request, mut server) = late.lock().unwrap().take().unwrap();
    server.to.write_all(&request).await.unwrap();
    Document::from_reader(&message(&mut server).await.unwrap()[21..]).unwrap()
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn an_upsert_that_reaches_the_server_late_does_not_undo_a_newer_one() {
    let shop = Shop::new().await;
    let reply = upsert_late(shop.primary, direct_url, shop.db.name()).await;
    assert_eq!(shop.numbers().await, [2]);
    assert_eq!(reply.get_str("codeName").unwrap(), "TransactionTooOld");
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_late_upsert_undoes_nothing_on_a_standalone_server_either() {
    let url = |port| format!("mongodb://127.0.0.1:{port}/?directConnection=true");
    let client = mongodb::Client::with_uri_str(url(standalone_port()))
        .await
        .unwrap();
    let db = client.database(&format!("test_{:x}", fastrand::u64(..)));
    db.create_collection("items").await.unwrap();
    let reply = upsert_late(standalone_port(), url, db.name()).await;
    let stored = db.collection("items").find_one(doc! {}).await.unwrap();
    assert_eq!(stored, Some(doc! { "_id": 0, "n": 2 }));
    assert!(reply.contains_key("writeErrors"), "{reply}");
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn the_driver_adds_no_retry_even_if_it_is_asked_to() {
    let shop = Shop::alone().await;
    let twice = (Resilience::default().sink(|it| it.retries(2))).source(|it| it.retries(2));
    let mongo = MongoDb::builder(&(failing_url() + "&retryWrites=true&retryReads=true"));
    let mongo = mongo.resilience(twice).build().unwrap();
    let items = || mongo.collection(shop.db.name(), "items");
    let overloaded = ["SystemOverloadedError", "RetryableError"];
    for how in [
        doc! { "closeConnection": true },
        doc! { "errorCode": 462, "errorLabels": overloaded.to_vec() },
    ] {
        let sink = items().insert::<Document>();
        let write = Pipeline::iter(numbered(1)).to(sink.on_item_failure(OnItemFailure::Skip));
        let read = Pipeline::new(items().scan(doc! {}).source::<Document>()).discard();
        for (command, job) in [("insert", write), ("find", read)] {
            let before = fail(&shop, command, 100, how.clone()).await;
            let verdict = job.await.unwrap_err().verdict();
            assert_eq!(heal(&shop).await - before, 3, "{command} {how}");
            assert!(matches!(
                verdict,
                Verdict::Exhausted | Verdict::Throttled(_)
            ));
        }
    }
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_full_disk_sets_no_item_aside() {
    let shop = Shop::alone().await;
    fail(&shop, "insert", 1, doc! { "errorCode": 14031 }).await;
    let sink = shop.items_at(&failing_url()).insert::<Document>();
    let job = Pipeline::iter(numbered(3)).to(sink.on_item_failure(OnItemFailure::Skip));
    expect_fatal(job.await.unwrap_err(), "OutOfDiskSpace");
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_cursor_that_has_expired_is_opened_again_after_any_type_of_id() {
    let shop = Shop::alone().await;
    let documents = super::source::with_mixed_ids();
    shop.bare().insert_many(&documents).await.unwrap();
    let before = fail(&shop, "getMore", 100, doc! { "errorCode": 43 }).await;
    let scan = shop.items_at(&failing_url()).scan(doc! {}).page(1);
    let found = Pipeline::new(scan.source::<Document>()).collect().await;
    assert!(heal(&shop).await - before >= documents.len() as i64 - 1);
    assert_eq!(found.unwrap(), documents);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MongoDB"]
async fn a_copy_goes_on_through_an_election() {
    let shop = Shop::alone().await;
    shop.db.create_collection("from").await.unwrap();
    let from = shop.db.collection::<Document>("from");
    from.insert_many(numbered(20_000)).await.unwrap();
    let other = ports().into_iter().find(|&it| it != shop.primary).unwrap();
    let other = admin(&direct_url(other)).await;

    let from = MongoDb::new(&url())
        .unwrap()
        .collection(shop.db.name(), "from");
    let read = Pipeline::new(from.scan(doc! {}).page(100).source::<Document>());
    let documents = read.into_stream().then(move |document| {
        let (other, document) = (other.clone(), document.unwrap());
        async move {
            if document.get_i32("n").unwrap() == 5_000 {
                until_done(&other, doc! { "replSetStepUp": 1 }).await;
            }
            document
        }
    });
    let sink = shop.items().insert::<Document>().batch(500).concurrency(2);
    Pipeline::stream(documents).to(sink).await.unwrap();

    assert_eq!(shop.numbers().await, Vec::from_iter(0..20_000));
    let before = shop.primary;
    drop(shop);
    assert_ne!(Shop::new().await.primary, before);
}
