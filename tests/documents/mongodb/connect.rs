//! What is refused before an item is read, and TLS.

use mongodb::bson::{Document, doc};
use steadline::{Pipeline, Verdict};
use steadline_connectors::mongodb::{Collection, MongoDb};

use super::server::{Shop, direct_url, home, numbered, password, url};
use crate::rig::{expect_fatal, load, refusal};

async fn is_refused(collection: Collection, words: &str) {
    let sink = collection.clone().insert::<Document>();
    expect_fatal(refusal::<Document>(|it| it.to(sink)).await, words);
    let source = collection.scan(doc! {}).source::<Document>();
    expect_fatal(Pipeline::new(source).collect().await.unwrap_err(), words);
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_missing_collection_is_not_made_or_taken_for_empty() {
    let (shop, mongo) = (Shop::new().await, MongoDb::new(&url()).unwrap());
    let name = shop.db.name();
    let words = format!("no collection `{name}.itmes`");
    is_refused(mongo.collection(name, "itmes"), &words).await;
    is_refused(mongo.collection("nowhere", "items"), "`nowhere.items`").await;
    assert_eq!(shop.db.list_collection_names().await.unwrap(), ["items"]);

    (shop.run(doc! { "create": "times", "timeseries": { "timeField": "at" } })).await;
    is_refused(mongo.collection(name, "times"), "is a timeseries").await;
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_missing_or_wrong_login_fails_at_once() {
    let shop = Shop::new().await;
    let wrong = url().replace(&password(), "secret");
    is_refused(shop.items_at(&wrong), "refused the login").await;
    let none = wrong.replace("tester:secret@", "");
    is_refused(shop.items_at(&none), "needs a user and a password").await;
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn a_user_who_may_only_read_one_collection_reads_it_and_loses_no_item_on_a_write() {
    let shop = Shop::new().await;
    let name = shop.db.name();
    let right = doc! { "resource": { "db": name, "collection": "items" }, "actions": ["find"] };
    (shop.run(doc! { "createRole": "reader", "privileges": [right], "roles": [] })).await;
    (shop.run(doc! { "createUser": "tester", "pwd": password(), "roles": ["reader"] })).await;
    shop.bare().insert_many(numbered(3)).await.unwrap();

    let items = shop.items_at(&format!("{}&authSource={name}", url()));
    let source = items.clone().scan(doc! {}).source::<Document>();
    assert_eq!(Pipeline::new(source).collect().await.unwrap().len(), 3);
    let job = Pipeline::iter([doc! { "n": "secret" }]).to(items.insert::<Document>());
    expect_fatal(job.await.unwrap_err(), "lacks the right");
}

#[tokio::test]
#[ignore = "needs MongoDB"]
async fn tls_checks_the_certificate() {
    let shop = Shop::new().await;
    let url = direct_url(shop.primary).replace("127.0.0.1", "localhost") + "&tls=true";
    let trusting = format!("{url}&tlsCAFile={}", home().join("ca.crt").display());
    load(shop.items_at(&trusting).insert(), numbered(2)).await;
    assert_eq!(shop.numbers().await, [0, 1]);

    let wary = shop.items_at(&format!("{url}&serverSelectionTimeoutMS=1000"));
    is_refused(wary, "certificate was not accepted").await;
    is_refused(shop.items_at(&(trusting + ".gone")), "ca.crt.gone").await;
}

#[test]
fn a_bad_connection_string_is_refused_without_being_quoted() {
    for (url, words) in [
        ("", "not valid"),
        ("postgres://app:secret@127.0.0.1", "not valid"),
        ("mongodb://app:secret/@x@127.0.0.1", "percent-encoded"),
        ("mongodb://app:secret@127.0.0.1/?w=0", "items would be lost"),
    ] {
        let error = MongoDb::new(url).unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        let text = format!("{:?}", anyhow::Error::new(error));
        assert!(text.contains(words) && !text.contains("secret"), "{text}");
    }
}
