//! The suite that every connector passes.

use steadline::{Job, OnItemFailure, Pipeline};
use steadline_connectors::conformance::{
    Action, BATCH, Backend, Fault, Protocol, Proxy, Readable, Row, Writable, suite,
};
use steadline_connectors::postgres::{Postgres, Resilience};

use crate::proxy::{Step, raise, step_of};
use crate::server::{Schema, port};

suite!(#[ignore = "needs PostgreSQL"] sink for Table<true>);
suite!(#[ignore = "needs PostgreSQL"] source for Table<false>);

struct Table<const IS_WRITTEN: bool> {
    schema: Schema,
    proxy: Proxy,
}

#[derive(Clone)]
struct Wire {
    loses_reply_to: Step,
}

impl Protocol for Wire {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        // The first message has no tag, and is too short for its length to begin with anything but 0.
        let tag = usize::from(*bytes.first()? != 0);
        Some(tag + u32::from_be_bytes(*bytes[tag..].first_chunk()?) as usize)
    }

    fn meet(&mut self, request: &[u8], fault: Fault) -> Action {
        match (fault, step_of(request)) {
            (Fault::LostReply, Some(step)) if step == self.loses_reply_to => Action::LoseReply,
            (Fault::Throttle, Some(Step::Begin)) => Action::Replace(raise("too_many_connections")),
            (Fault::Refusal, Some(Step::Begin)) => Action::Replace(raise("out_of_memory")),
            _ => Action::Pass,
        }
    }
}

fn connect(address: &str, retries: Option<u32>) -> Postgres {
    let resilience = retries.map_or_else(Resilience::default, |retries| {
        (Resilience::default().opens(|it| it.retries(retries)))
            .source(|it| it.retries(retries))
            .sink(|it| it.retries(retries))
    });
    let builder = Postgres::builder(address).resilience(resilience);
    builder.build().unwrap()
}

impl<const IS_WRITTEN: bool> Backend for Table<IS_WRITTEN> {
    async fn create() -> Self {
        // With no key, so that a row that is written twice is there twice.
        let table = "CREATE TABLE rows (id bigint, text text CHECK (text <> ''));
            CREATE INDEX ON rows (id)";
        let loses_reply_to = match IS_WRITTEN {
            true => Step::Commit,
            false => Step::Execute,
        };
        Self {
            schema: Schema::new(table).await,
            proxy: Proxy::new(port(), Wire { loses_reply_to }).await,
        }
    }

    fn address(&self) -> String {
        self.schema.url(self.proxy.port())
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl Writable for Table<true> {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        let table = connect(address, retries).table("rows");
        let sink = table.insert(["id", "text"], |row: &Row| [&row.id, &row.text]);
        rows.to(sink.batch(BATCH).on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let client = self.schema.client().await;
        let rows = client.query("SELECT id, text FROM rows", &[]).await;
        let row = |it: &tokio_postgres::Row| Row {
            id: it.get(0),
            text: it.get(1),
        };
        rows.unwrap().iter().map(row).collect()
    }
}

impl Readable for Table<false> {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        let scan = connect(address, retries).scan("SELECT id, text FROM rows", ["id"]);
        let source = scan.page(BATCH).source(|row| {
            let (id, text) = (row.try_get("id")?, row.try_get("text")?);
            Ok(Row { id, text })
        });
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
    }

    async fn fill(&self, rows: &[Row]) {
        let (ids, texts): (Vec<_>, Vec<_>) = rows.iter().map(|it| (it.id, &it.text)).unzip();
        let insert = "INSERT INTO rows
            SELECT id, nullif(text, '') FROM unnest($1::bigint[], $2::text[]) AS it (id, text)";
        let client = self.schema.client().await;
        client.execute(insert, &[&ids, &texts]).await.unwrap();
    }
}
