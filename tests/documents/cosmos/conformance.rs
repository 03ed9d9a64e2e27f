//! The suite that every connector passes.

use serde::{Deserialize, Serialize};
use serde_json::json;
use steadline::{Job, OnItemFailure, Pipeline};
use steadline_connectors::conformance::{BATCH, Backend, Fault, Readable, Row, Writable, suite};
use steadline_connectors::cosmos::{Container, Cosmos, Resilience};

use super::emulator::Account;

suite!(#[ignore = "needs `tests/services cosmos`"] sink for Account);
suite!(#[ignore = "needs `tests/services cosmos`"] source for Account);

#[derive(Serialize, Deserialize)]
struct Item {
    id: String,
    row: Row,
}

fn connect(address: &str, retries: Option<u32>) -> Container {
    let resilience = retries.map_or_else(Resilience::default, |retries| {
        (Resilience::default().source(|it| it.retries(retries))).sink(|it| it.retries(retries))
    });
    let cosmos = Cosmos::builder(address).resilience(resilience).build();
    cosmos.unwrap().container("shop", "items")
}

impl Backend for Account {
    async fn create() -> Self {
        Self::new(&["/id"]).await
    }

    fn address(&self) -> String {
        self.address()
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl Writable for Account {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        let items = rows.map(|row| Item {
            id: format!("{}{}", row.id, if row.is_bad() { "/" } else { "" }),
            row,
        });
        let sink = connect(address, retries).upsert::<Item>().batch(BATCH);
        items.to(sink.on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let all = self.all().await.into_iter();
        all.map(|it| Item::deserialize(it).unwrap().row).collect()
    }
}

impl Readable for Account {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        let query = connect(address, retries).query("SELECT * FROM c");
        let source = query.page(BATCH).source::<Item>();
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip)).map(|it| it.row)
    }

    async fn fill(&self, rows: &[Row]) {
        for row in rows {
            let (id, row) = (row.id.to_string(), Some(row).filter(|it| !it.is_bad()));
            self.put(json!({ "id": id, "row": row })).await;
        }
    }
}
