//! The keyset source.

use std::sync::{Arc, Mutex};

use steadline::{DeadLetter, OnItemFailure, Pipeline, RunError, SourceNode, sink};
use steadline_connectors::postgres::{Error, Postgres, Scan, ScanSource};

use crate::proxy::{Fault, Proxy, Step};
use crate::server::{Schema, impatient};

pub(crate) fn ids(scan: Scan) -> SourceNode<ScanSource<i64>> {
    scan.source(|row| Ok(row.try_get("id")?))
}

async fn read(scan: Scan) -> Result<Vec<i64>, RunError> {
    Pipeline::new(ids(scan)).collect().await
}

pub(crate) fn message(error: &RunError) -> String {
    assert!(error.downcast_ref::<Error>().is_some());
    error.to_string()
}

/// The ids below `count`, stored out of order.
pub(crate) fn numbers(count: i64) -> String {
    format!(
        "CREATE TABLE numbers AS SELECT id::bigint FROM generate_series(0, {count} - 1) id
        ORDER BY md5(id::text); CREATE INDEX ON numbers (id);"
    )
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lost_connection_costs_one_page() {
    let schema = Schema::alone(&numbers(1000)).await;
    let faults = [
        Fault::DropAfter,
        Fault::Terminate,
        Fault::Stall,
        Fault::CrashBefore,
    ];
    let healthy = [(Step::Begin, None); 2];
    let script = faults.map(|fault| [&healthy[..], &[(Step::Execute, Some(fault))]].concat());
    let proxy = Proxy::scripted(script.concat()).await;
    let db = impatient(&schema.url(proxy.port)).build().unwrap();
    let read = read(db.scan("SELECT id FROM numbers", ["id"]).page(100)).await;
    assert_eq!(read.unwrap(), Vec::from_iter(0..1000));
    assert_eq!(proxy.faults(), faults);
    // One to open, ten pages, and those that were lost.
    assert_eq!(proxy.count(Step::Begin), 1 + 10 + faults.len());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn keys_of_any_type_page_exactly() {
    let schema = Schema::new(&(numbers(12) + "CREATE TYPE mood AS ENUM ('sad', 'happy')")).await;
    let db = schema.db();
    for (a, b) in [
        ("id / 4", "id % 4"),
        ("0", "1 + id * 2.3e-16::float8"),
        (
            "(ARRAY['sad', 'happy'])[id / 6 + 1]::mood",
            "chr(97 + id::int)::varchar(3)",
        ),
        (
            "'x'::char(3)",
            "timestamptz '2020-01-01' + id * interval '1 microsecond'",
        ),
        ("id::numeric / 7", "md5(id::text)::uuid"),
    ] {
        let query = format!("SELECT id, {a} AS a, {b} AS b FROM numbers WHERE id < $1 -- why");
        for (page, count) in [(1, 12), (4, 12), (5, 11), (12, 12), (3, 0)] {
            let read = read(db.scan(&query, ["a", "b"]).bind(count).page(page)).await;
            assert_eq!(read.unwrap(), Vec::from_iter(0..count), "{query}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_that_could_lose_rows_fails_wherever_the_pages_end() {
    let schema = Schema::new(&numbers(6)).await;
    let db = schema.db();
    for (a, b, why) in [
        ("0", "CASE id WHEN 3 THEN 2 ELSE id END", "same key"),
        ("0", "CASE id WHEN 3 THEN 2.00 ELSE id END", "same key"),
        ("nullif(id, 3)", "0", "NULL"),
        ("id / 3", "nullif(id, 2)", "NULL"),
        ("id / 3", "nullif(id, 5)", "NULL"),
    ] {
        let query = format!("SELECT id, {a} AS a, {b} AS b FROM numbers;");
        for page in 1..=7 {
            let error = read(db.scan(&query, ["a", "b"]).page(page))
                .await
                .unwrap_err();
            assert!(message(&error).contains(why), "{query} {page}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_scan_that_cannot_work_says_why() {
    let schema = Schema::new(&numbers(3)).await;
    let db = schema.db();
    let all = |key: &[&str]| db.scan("SELECT id FROM numbers", key);
    for (scan, why) in [
        (all(&[]), "at least one column"),
        (all(&["ID"]), "no column `ID`"),
        (all(&["id"]).page(0), "`page`"),
        (all(&["id"]).bind(1), "`bind`"),
        (
            db.scan("SELECT id::text FROM numbers", ["id"]),
            "cannot convert",
        ),
        (
            db.scan("SELECT id AS key FROM numbers", ["key"]),
            "invalid column `id`",
        ),
        (
            db.scan("SELECT id FROM numbers WHERE id > $1", ["id"])
                .bind("1"),
            "cannot convert",
        ),
    ] {
        let source = ids(scan).on_item_failure(OnItemFailure::Skip);
        let message = message(&Pipeline::new(source).collect().await.unwrap_err());
        assert!(message.contains(why), "{message}");
    }
}

#[sink]
async fn keep_key(letter: DeadLetter<String>, keys: &Mutex<Vec<String>>) {
    keys.lock().unwrap().push(letter.item);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_does_not_convert_is_rejected_with_its_key() {
    let schema = Schema::new(&numbers(4)).await;
    let scan = schema.db().scan(
        "SELECT id AS key, nullif(id, 2) AS id FROM numbers",
        ["key"],
    );
    let keys = Arc::new(Mutex::new(Vec::new()));
    let source = ids(scan).dead_letters(keep_key(keys.clone()));
    assert_eq!(Pipeline::new(source).collect().await.unwrap(), [0, 1, 3]);
    assert_eq!(*keys.lock().unwrap(), ["(2)"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_page_of_large_rows_ends_early() {
    let schema = Schema::new(&numbers(40)).await;
    let proxy = Proxy::new(|_| None).await;
    let db = Postgres::new(&schema.url(proxy.port)).unwrap();
    let query = "SELECT id, repeat('x', CASE id WHEN 20 THEN 9 ELSE 1 END << 20) FROM numbers";
    let read = read(db.scan(query, ["id"])).await;
    assert_eq!(read.unwrap(), Vec::from_iter(0..40));
    assert!(proxy.count(Step::Begin) > 5);
}
