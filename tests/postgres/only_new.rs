//! A scan that reads only what is new since the last run.

use std::path::Path;
use std::time::Duration;

use steadline::{Pipeline, RunError};
use tempfile::tempdir;

use crate::server::{EVENTS, Schema};
use crate::sink::events;
use crate::source::{ids, message};

const ORDERS: &str = "CREATE TABLE orders (id bigserial, at timestamptz DEFAULT now());";
const ADD: &str = "INSERT INTO orders SELECT FROM generate_series(1, 10)";

fn new_orders(schema: &Schema, key: &[&str]) -> Pipeline<i64> {
    let scan = schema.db().scan("SELECT * FROM orders", key);
    Pipeline::new(ids(scan.only_new().page(3)))
}

async fn copy(schema: &Schema, rows: Pipeline<i64>, checkpoint: &Path) -> Result<(), RunError> {
    let job = rows.to(events(schema.db().table("events")).batch(2));
    job.checkpoint(checkpoint).run().await.map(drop)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_run_reads_what_has_been_added_and_one_that_fails_is_resumed() {
    let schema = Schema::alone(&(ORDERS.to_owned() + EVENTS)).await;
    let folder = tempdir().unwrap();
    let path = folder.path().join("job");
    let run = || copy(&schema, new_orders(&schema, &["id"]), &path);
    for (change, rows) in [
        ("", 0),
        (ADD, 10),
        ("", 10),
        ("TRUNCATE orders", 10),
        (ADD, 20),
    ] {
        schema.run(change).await;
        run().await.unwrap();
        assert_eq!(schema.ids().await, Vec::from_iter(1..=rows));
    }
    // The first fails before it has written anything, and the second half-way.
    for (bad, rows) in [(21, 30), (36, 40)] {
        let refuse = format!("{ADD}; ALTER TABLE events ADD CONSTRAINT no CHECK (id <> {bad})");
        schema.run(&refuse).await;
        run().await.unwrap_err();
        schema.run("ALTER TABLE events DROP CONSTRAINT no").await;
        for _ in 0..2 {
            run().await.unwrap();
            assert_eq!(schema.ids().await, Vec::from_iter(1..=rows));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_is_committed_late_is_not_passed_over() {
    let insert = "INSERT INTO orders DEFAULT VALUES;";
    // A transaction has its `now()` before it has written anything.
    for (key, early, late) in [(&["id"][..], insert, ""), (&["at", "id"], "", insert)] {
        let schema = Schema::alone(&(ORDERS.to_owned() + EVENTS)).await;
        let (folder, slow) = (tempdir().unwrap(), schema.client().await);
        let path = folder.path().join("job");
        slow.batch_execute(&format!("BEGIN; {early}"))
            .await
            .unwrap();
        schema.run(ADD).await;
        let commit = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            slow.batch_execute(&format!("{late} COMMIT")).await.unwrap();
        };
        let run = || copy(&schema, new_orders(&schema, key), &path);
        tokio::join!(run(), commit).0.unwrap();
        run().await.unwrap();
        assert_eq!(schema.ids().await, Vec::from_iter(1..=11));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_job_that_could_lose_or_repeat_rows_is_refused() {
    let schema = Schema::alone(&(ORDERS.to_owned() + EVENTS + ADD)).await;
    let (folder, by_id) = (tempdir().unwrap(), || new_orders(&schema, &["id"]));
    let path = folder.path().join("job");
    let error = by_id().collect().await.unwrap_err();
    assert!(message(&error).contains("checkpoint"));
    let some = by_id()
        .take(3)
        .to(events(schema.db().table("events").at_least_once()));
    let error = some.checkpoint(&path).run().await.unwrap_err();
    assert!(message(&error).contains("`take`"));

    copy(&schema, by_id(), &path).await.unwrap();
    let all = Pipeline::new(ids(schema.db().scan("SELECT * FROM orders", ["id"])));
    for changed in [all, new_orders(&schema, &["at", "id"])] {
        let error = copy(&schema, changed, &path).await.unwrap_err();
        assert!(message(&error).contains("another database, query"));
    }
    copy(&schema, by_id(), &path).await.unwrap();
    assert_eq!(schema.count("events").await, 10);
}
