//! The suite that every connector passes.

use mongodb::bson::{self, doc};
use steadline::{Job, OnItemFailure, Pipeline};
use steadline_connectors::conformance::{
    Action, BATCH, Backend, Fault, Protocol, Proxy, Readable, Row, Writable, suite,
};
use steadline_connectors::mongodb::{Collection, MongoDb, Resilience};

use super::server::{Shop, direct_url};

mod insert {
    use super::*;

    suite!(#[ignore = "needs MongoDB"] sink for Items<false>);
}

mod upsert {
    use super::*;

    suite!(#[ignore = "needs MongoDB"] sink for Items<true>);
}

suite!(#[ignore = "needs MongoDB"] source for Items<false>);

struct Items<const UPSERTS: bool> {
    shop: Shop,
    proxy: Proxy,
}

#[derive(Clone)]
struct Wire;

impl Protocol for Wire {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        // After the header, the flags, the section's kind, the document's length and a field's type.
        let command = request[26..].split(|&it| it == 0).next().unwrap();
        if !matches!(command, b"insert" | b"update" | b"find" | b"getMore") {
            return Action::Pass;
        }
        let error = match fault {
            Fault::LostReply => return Action::LoseReply,
            Fault::Throttle => doc! {
                "ok": 0, "code": 462, "codeName": "IngressRequestRateLimitExceeded", "errmsg": "",
                "errorLabels": ["SystemOverloadedError", "RetryableError"],
            },
            _ => doc! {
                "ok": 0, "code": 262, "codeName": "ExceededTimeLimit", "errmsg": "",
                "errorLabels": ["RetryableWriteError"],
            },
        };
        let (error, op_msg) = (error.to_vec().unwrap(), 2013_u32.to_le_bytes());
        let length = (21 + error.len() as u32).to_le_bytes();
        Action::Answer([&length, &[0; 4], &request[4..8], &op_msg, &[0; 5], &error].concat())
    }
}

fn connect(address: &str, retries: Option<u32>) -> Collection {
    let (url, database) = address.split_once(' ').unwrap();
    let resilience = retries.map_or_else(Resilience::default, |retries| {
        (Resilience::default().source(|it| it.retries(retries))).sink(|it| it.retries(retries))
    });
    let mongo = MongoDb::builder(url).resilience(resilience).build();
    mongo.unwrap().collection(database, "items")
}

impl<const UPSERTS: bool> Backend for Items<UPSERTS> {
    async fn create() -> Self {
        let shop = Shop::new().await;
        let validator = doc! { "text": { "$ne": "" } };
        (shop.run(doc! { "collMod": "items", "validator": validator })).await;
        if UPSERTS {
            shop.unique_index("id").await;
        }
        let proxy = Proxy::new(shop.primary, Wire).await;
        Self { shop, proxy }
    }

    fn address(&self) -> String {
        format!("{} {}", direct_url(self.proxy.port()), self.shop.db.name())
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl<const UPSERTS: bool> Writable for Items<UPSERTS> {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        let sink = match UPSERTS {
            true => connect(address, retries).upsert::<Row>(["id"]),
            false => connect(address, retries).insert(),
        };
        rows.to(sink.batch(BATCH).on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let all = self.shop.documents().await.into_iter();
        all.map(|it| bson::deserialize_from_document(it).unwrap())
            .collect()
    }
}

impl Readable for Items<false> {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        let scan = connect(address, retries).scan(doc! {}).page(BATCH);
        Pipeline::new(scan.source().on_item_failure(OnItemFailure::Skip))
    }

    async fn fill(&self, rows: &[Row]) {
        let documents = rows.iter().map(|row| match row.is_bad() {
            true => doc! { "id": row.id, "text": 7 },
            false => doc! { "id": row.id, "text": &row.text },
        });
        self.shop.bare().insert_many(documents).await.unwrap();
    }
}
