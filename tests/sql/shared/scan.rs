//! The keyset source.

use std::sync::{Arc, Mutex};

use steadline::{Pipeline, RunError};
use steadline_connectors::sql::Scan;

use super::{expect, ids, keep, load, numbers};
use crate::scratch::{ANY_CASE, Backend, LONG_TEXT, Scratch};

pub(crate) async fn read(scan: Scan<Backend>) -> Result<Vec<i64>, RunError> {
    Pipeline::new(ids(scan)).collect().await
}

pub(crate) async fn every_page_size_gives_every_row_in_order() {
    let scratch = Scratch::new(&numbers(30)).await;
    let db = scratch.db();
    let query = "SELECT id, id % 3 AS a, id % 2 AS b FROM numbers WHERE id < ? -- a remark";
    let mut expected = Vec::from_iter(0..24);
    expected.sort_by_key(|id| (id % 3, id % 2, *id));
    for page in [1, 2, 5, 12, 23, 24, 25] {
        let scan = db.scan(query, ["a", "b", "id"]).bind(24).page(page);
        assert_eq!(read(scan).await.unwrap(), expected);
    }
    assert!(
        read(db.scan(query, ["id"]).bind(0))
            .await
            .unwrap()
            .is_empty()
    );
}

/// Each list of values is in order.
pub(crate) async fn in_order(kind: &str, values: &[&str]) {
    let rows = values
        .iter()
        .enumerate()
        .rev()
        .map(|(id, it)| format!("({id}, {it})"));
    let rows = Vec::from_iter(rows).join(",");
    for index in ["", "UNIQUE"] {
        let table =
            format!("CREATE TABLE t (id INT, k {kind} {index}); INSERT INTO t VALUES {rows}");
        let scratch = Scratch::new(&table).await;
        let found = read(scratch.db().scan("SELECT * FROM t", ["k"]).page(1)).await;
        assert_eq!(
            found.unwrap(),
            Vec::from_iter(0..values.len() as i64),
            "{kind}"
        );
    }
}

pub(crate) async fn keys_of_other_types_are_exact() {
    let integers = [
        "-9223372036854775807",
        "9007199254740992",
        "9007199254740993",
    ];
    in_order("BIGINT", &integers).await;
    in_order("DOUBLE", &["0.1", "0.3", "0.30000000000000004"]).await;
    in_order(ANY_CASE, &["''", "'a'", "'B'", "'c''?'", "'行'"]).await;
    in_order(
        "VARBINARY(4)",
        &["x'00'", "x'0000'", "x'80'", "x'ff00'", "x'fffe'"],
    )
    .await;
}

pub(crate) async fn a_key_that_could_lose_rows_fails_the_run() {
    for (rows, words) in [
        ("(1, 'a'), (2, 'b'), (2, 'b'), (3, 'c')", "the same key"),
        ("(1, 'a'), (2, 'b'), (2, 'B'), (3, 'c')", "the same key"),
        ("(1, 'a'), (2, 'b'), (2, NULL), (3, 'c')", "NULL in its key"),
        (
            "(1, 'a'), (2, 'b'), (NULL, 'b'), (3, 'c')",
            "NULL in its key",
        ),
    ] {
        let table = format!("CREATE TABLE t (id INT, k {ANY_CASE}); INSERT INTO t VALUES {rows}");
        let scratch = Scratch::new(&table).await;
        for page in 1..6 {
            let scan = scratch.db().scan("SELECT * FROM t", ["id", "k"]);
            expect(read(scan.page(page)).await, words);
        }
    }
}

pub(crate) async fn large_rows_come_in_smaller_pages() {
    let scratch = Scratch::new(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, text {LONG_TEXT})"
    ))
    .await;
    let (db, sizes) = (
        scratch.db(),
        [9, 0, 3, 3, 3, 0, 9].map(|it: usize| it << 20),
    );
    let rows = Vec::from_iter((0..).zip(sizes.map(|it| "x".repeat(it))));
    let sink = db
        .table("t")
        .insert(["id", "text"], |it: &(i64, String)| [&it.0, &it.1]);
    assert!(load(rows, sink).await.unwrap().is_empty());
    let lengths = db
        .scan("SELECT * FROM t", ["id"])
        .source(|row| Ok(row.try_get::<String>(1)?.len()));
    assert_eq!(Pipeline::new(lengths).collect().await.unwrap(), sizes);
}

pub(crate) async fn a_bad_row_is_rejected_and_a_wrong_name_fails_the_run() {
    let scratch = Scratch::new(&numbers(4)).await;
    let (db, letters) = (scratch.db(), Arc::new(Mutex::new(Vec::<String>::new())));
    let run = |query, key| {
        let source = ids(db.scan(query, [key])).dead_letters(keep(letters.clone()));
        Pipeline::new(source).collect()
    };
    let found = run("SELECT id AS k, NULLIF(id, 2) AS id FROM numbers", "k").await;
    assert_eq!(found.unwrap(), [0, 1, 3]);
    expect(
        run("SELECT id AS k FROM numbers", "k").await,
        "no column `id`",
    );
    expect(
        run("SELECT id FROM numbers", "k").await,
        "no column `k` for its key",
    );
    expect(
        run("SELECT id FROM numbers WHERE id < ?", "id").await,
        "parameters",
    );
    expect(run("SELECT id FROM absent", "id").await, "absent");
    assert_eq!(*letters.lock().unwrap(), ["(2)"]);
}

pub(crate) async fn a_value_is_read_only_as_a_type_that_holds_it() {
    let scratch = Scratch::new(&numbers(1)).await;
    let query = "SELECT 0, 1, 2, 16777217, 9007199254740993, 25e-2, 1234567891e-10, 1e300, NULL";
    let db = scratch.db();
    let row = db.read(async |tx| Ok(tx.query_one(query, &[]).await?));
    let row = row.await.unwrap();
    let held = |is_ok: &dyn Fn(usize) -> bool| Vec::from_iter((0..9).filter(|&it| is_ok(it)));
    assert_eq!(held(&|it| row.try_get::<bool>(it).is_ok()), [0, 1]);
    assert_eq!(
        held(&|it| row.try_get::<Option<bool>>(it).is_ok()),
        [0, 1, 8]
    );
    assert_eq!(held(&|it| row.try_get::<f32>(it).is_ok()), [0, 1, 2, 5]);
    let doubles = held(&|it| row.try_get::<Option<f64>>(it).is_ok());
    assert_eq!(doubles, [0, 1, 2, 3, 5, 6, 7, 8]);
}
