//! Tables that are altered while a job runs.

use steadline::{OnItemFailure, Pipeline, transform};

use crate::server::{EVENTS, Schema};
use crate::source::{ids, numbers};

/// Runs `change` before it passes on item 10, once `written` events are in their table.
#[transform]
async fn migrate(id: &i64, name: String, written: i64, change: String) -> i64 {
    if *id == 10 {
        let client = crate::server::connect(&name).await.unwrap();
        let count = "SELECT count(*) FROM events";
        while client.query_one_scalar::<i64, _>(count, &[]).await.unwrap() < written {}
        client.batch_execute(&change).await.unwrap();
    }
    *id
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_column_whose_type_changes_fails_the_run_and_spoils_nothing() {
    for type_ in ["numeric", "float8", "text", "mood USING 'calm'"] {
        for upsert in [false, true] {
            let tables = "CREATE TYPE mood AS ENUM ('calm');
                CREATE TABLE events (id bigint PRIMARY KEY, cents bigint)";
            let schema = Schema::new(tables).await;
            let change = format!("ALTER TABLE events ALTER cents TYPE {type_}");
            let migrate = migrate(schema.name.clone(), 10, change);
            let (items, table) = (
                Pipeline::iter(0..20).then(migrate),
                schema.db().table("events"),
            );
            let sink = match upsert {
                true => table.upsert(["id"], ["id", "cents"], |id: &i64| [id, &250_i64]),
                false => table.insert(["id", "cents"], |id: &i64| [id, &250_i64]),
            };
            let sink = sink.batch(5).on_item_failure(OnItemFailure::Skip);
            let error = items.to(sink).run().await.unwrap_err().to_string();
            assert!(
                error.contains("\"cents\" has changed from int8 to"),
                "{error}"
            );
            assert_eq!(schema.ids().await, Vec::from_iter(0..10));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_column_may_be_added_under_a_scan_of_all_columns() {
    let schema = Schema::new(&(numbers(2000) + EVENTS)).await;
    let change = "ALTER TABLE numbers ADD note text".to_owned();
    let scan = schema.db().scan("SELECT * FROM numbers", ["id"]).page(3);
    let read = Pipeline::new(ids(scan)).then(migrate(schema.name.clone(), 0, change));
    assert!(read.collect().await.unwrap() == Vec::from_iter(0..2000));
}

/// A saved key is in binary form, which another type would read as another value.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_whose_type_changes_fails_the_scan() {
    let schema = Schema::new(&(numbers(2000) + EVENTS)).await;
    let change = "ALTER TABLE numbers ALTER id TYPE float8".to_owned();
    let scan = schema
        .db()
        .scan("SELECT id AS key, id::int8 FROM numbers", ["key"]);
    let read = Pipeline::new(ids(scan.page(3))).then(migrate(schema.name.clone(), 0, change));
    let error = read.collect().await.unwrap_err().to_string();
    assert!(
        error.contains("\"key\" has changed from int8 to float8"),
        "{error}"
    );
}
