//! The sink.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use steadline::{Pipeline, Verdict, transform};

use super::{EVENTS, Sink, events, expect, keep, load, texts};
use crate::scratch::{NO_UNIQUE_INDEX, Scratch};

pub(crate) async fn bad_rows_cost_only_themselves() {
    let table = "CREATE TABLE parents (id BIGINT PRIMARY KEY); INSERT INTO parents VALUES (1);
        CREATE TABLE events (id BIGINT PRIMARY KEY CHECK (id <> 7), parent BIGINT NOT NULL, x DOUBLE,
            FOREIGN KEY (parent) REFERENCES parents (id));
        INSERT INTO events VALUES (1500, 1, 0)";
    let scratch = Scratch::new(table).await;
    let sink = (scratch.db().table("events"))
        .computed("parent", |&id: &i64| {
            (id != 20).then_some(1 + i64::from(id == 30))
        })
        .computed("x", |&id| if id == 2400 { f64::NAN } else { 0.5 })
        .insert(["id"], |id| [id]);
    let mut letters = load(Vec::from_iter(0..2500), sink).await.unwrap();
    letters.sort_unstable();
    assert_eq!(letters, [7, 20, 30, 1500, 2400]);
    let good = (0..2500).filter(|id| ![7, 20, 30, 2400].contains(id));
    assert_eq!(scratch.ids().await, texts(good));
}

pub(crate) async fn many_bad_rows_fare_as_if_each_row_were_sent_alone() {
    let table = "CREATE TABLE events (id BIGINT PRIMARY KEY, k BIGINT UNIQUE CHECK (k >= 0))";
    for one_in in [3, 20, 700] {
        let (scratch, mut random) = (Scratch::new(table).await, fastrand::Rng::with_seed(one_in));
        let rows = Vec::from_iter((0..3000).map(|id| match random.u64(..2 * one_in) {
            0 => (id, -1),
            1 => (id, random.i64(id / 2..id + 50)),
            _ => (id, id),
        }));
        let mut taken = BTreeSet::new();
        let (good, bad): (Vec<_>, _) = rows.iter().partition(|it| it.1 >= 0 && taken.insert(it.1));
        let table = scratch.db().table("events");
        let sink = table.insert(["id", "k"], |it: &(i64, i64)| [&it.0, &it.1]);
        assert_eq!(load(rows, sink).await.unwrap(), bad);
        assert_eq!(scratch.ids().await, texts(good.iter().map(|it| it.0)));
    }
}

pub(crate) async fn no_row_is_written_after_one_that_ends_the_run() {
    let scratch = Scratch::new("CREATE TABLE events (id BIGINT CHECK (id <> 70))").await;
    let job = Pipeline::iter(0..100).to(events(scratch.db().table("events")));
    assert_eq!(job.run().await.unwrap_err().verdict(), Verdict::Permanent);
    assert_eq!(scratch.ids().await, texts(0..70));
}

type Entry = (i64, Option<i64>, &'static str);

pub(crate) async fn each_way_of_meeting_a_key_keeps_its_row() {
    let table = "CREATE TABLE t (id BIGINT PRIMARY KEY, age INT, name VARCHAR(9) NOT NULL CHECK (name <> ''))";
    let scratch = Scratch::new(table).await;
    let (db, columns) = (scratch.db(), ["id", "age", "name"]);
    let entries = [
        (1, Some(2), "a"),
        (2, None, "b"),
        (1, Some(3), "c"),
        (1, Some(3), "d"),
        (2, Some(0), "e"),
        (3, None, ""),
        (1, Some(1), "f"),
        (2, None, "g"),
    ];
    for batch in [1, 3, 100] {
        let ways: [(Sink<Entry, 3>, _); _] = [
            (
                db.table("t")
                    .insert_or_ignore(columns, |it| [&it.0, &it.1, &it.2]),
                ["1|2|a", "2|NULL|b"],
            ),
            (
                db.table("t")
                    .upsert(["id"], columns, |it| [&it.0, &it.1, &it.2]),
                ["1|1|f", "2|NULL|g"],
            ),
            (
                db.table("t")
                    .upsert_newer(["id"], "age", columns, |it| [&it.0, &it.1, &it.2]),
                ["1|3|d", "2|0|e"],
            ),
        ];
        for (sink, expected) in ways {
            scratch.run("DELETE FROM t").await;
            assert_eq!(
                load(entries.into(), sink.batch(batch)).await.unwrap(),
                [(3, None, "")]
            );
            assert_eq!(scratch.rows("SELECT * FROM t ORDER BY id").await, expected);
        }
    }
}

pub(crate) async fn an_upsert_leaves_a_row_with_another_key_alone() {
    let table = "CREATE TABLE t (id BIGINT PRIMARY KEY, mail VARCHAR(9) UNIQUE, n INT);
        INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0)";
    let scratch = Scratch::new(table).await;
    let upsert = |key| {
        let columns = ["id", "mail", "n"];
        (scratch.db().table("t")).upsert([key], columns, |it: &(i64, &str, i64)| {
            [&it.0, &it.1, &it.2]
        })
    };
    let letters = load(vec![(2, "b", 1), (3, "a", 2), (4, "d", 3)], upsert("id")).await;
    assert_eq!(letters.unwrap(), [(3, "a", 2)]);
    let letters = load(vec![(1, "z", 4), (5, "d", 5)], upsert("mail")).await;
    assert_eq!(letters.unwrap(), [(1, "z", 4)]);
    assert_eq!(
        scratch.rows("SELECT * FROM t ORDER BY id").await,
        ["1|a|0", "2|b|1", "5|d|5"]
    );
}

pub(crate) async fn rows_may_refer_to_later_ones() {
    let table = "CREATE TABLE events (id BIGINT PRIMARY KEY CHECK (id <> 10), parent BIGINT,
        FOREIGN KEY (parent) REFERENCES events (id))";
    let scratch = Scratch::new(table).await;
    let sink = (scratch.db().table("events"))
        .computed("parent", |&id: &i64| (id < 599).then_some(id + 1))
        .insert(["id"], |id| [id]);
    let mut letters = load(Vec::from_iter(0..600), sink).await.unwrap();
    letters.sort_unstable();
    assert_eq!(letters, Vec::from_iter(0..=10));
    assert_eq!(scratch.ids().await, texts(11..600));
}

/// Runs a job into `sink`, which must fail as it opens.
pub(crate) async fn refused(sink: Sink<i64, 1>, words: &str) {
    let was_read = Arc::new(AtomicBool::new(false));
    let read = was_read.clone();
    let items = (0..1).inspect(move |_| read.store(true, Ordering::SeqCst));
    let run = Pipeline::iter(items).to(sink).run().await;
    assert_eq!(run.as_ref().unwrap_err().verdict(), Verdict::Fatal);
    expect(run, words);
    assert!(!was_read.load(Ordering::SeqCst));
}

pub(crate) async fn what_is_amiss_shows_before_any_item_is_read() {
    let scratch = Scratch::new(EVENTS).await;
    let table = |name| scratch.db().table(name);
    refused(events(table("absent")), "absent").await;
    refused(events(table("events").in_schema("elsewhere")), "elsewhere").await;
    refused(table("events").insert(["typo"], |id| [id]), "typo").await;
    refused(
        table("events").upsert(["other"], ["id"], |id| [id]),
        "its columns",
    )
    .await;
    refused(
        table("events").upsert(["id"], ["id"], |id| [id]),
        NO_UNIQUE_INDEX,
    )
    .await;
}

#[transform]
async fn drop_table(id: &i64, scratch: &Scratch) -> i64 {
    scratch.run("DROP TABLE events").await;
    *id
}

pub(crate) async fn a_table_that_is_dropped_makes_no_dead_letters() {
    let (scratch, letters) = (
        Arc::new(Scratch::new(EVENTS).await),
        Arc::new(Mutex::new(Vec::<i64>::new())),
    );
    let sink = events(scratch.db().table("events")).dead_letters(keep(letters.clone()));
    let run = Pipeline::iter([1])
        .then(drop_table(scratch.clone()))
        .to(sink)
        .run()
        .await;
    assert_eq!(run.unwrap_err().verdict(), Verdict::Fatal);
    assert!(letters.lock().unwrap().is_empty());
}

type Mixed = (
    i64,
    String,
    Vec<u8>,
    Option<f64>,
    bool,
    chrono::NaiveDateTime,
    uuid::Uuid,
);

pub(crate) async fn names_and_values_stay_as_they_are() {
    let table =
        "CREATE TABLE `a``b.c` (`order` BIGINT PRIMARY KEY, `x``); --?` VARCHAR(99), `:b` BLOB,
        f DOUBLE, t BOOLEAN, `at` DATETIME(6), u BINARY(16))";
    let scratch = Scratch::new(table).await;
    let (db, columns) = (
        scratch.db(),
        ["order", "x`); --?", ":b", "f", "t", "at", "u"],
    );
    let (midnight, later) = (
        "2026-03-29T00:00:00".parse().unwrap(),
        "2026-03-29T01:30:00.000007".parse().unwrap(),
    );
    let rows: Vec<Mixed> = vec![
        (
            i64::MIN,
            String::new(),
            vec![],
            None,
            false,
            midnight,
            uuid::Uuid::nil(),
        ),
        (
            0,
            "'); DROP TABLE t; \\ \0 🦀".into(),
            vec![0, 255, 39],
            Some(0.1),
            true,
            later,
            uuid::Uuid::max(),
        ),
    ];
    let sink = (db.table("a`b.c")).upsert(["order"], columns, |it: &Mixed| {
        [&it.0, &it.1, &it.2, &it.3, &it.4, &it.5, &it.6]
    });
    assert!(load(rows.clone(), sink).await.unwrap().is_empty());
    let source = db
        .scan("SELECT * FROM `a``b.c`", ["order"])
        .page(1)
        .source(|it| {
            let (first, second) = (it.try_get("order")?, it.try_get("x`); --?")?);
            Ok((
                first,
                second,
                it.try_get(2)?,
                it.try_get(3)?,
                it.try_get(4)?,
                it.try_get(5)?,
                it.try_get(6)?,
            ))
        });
    let found: Vec<Mixed> = Pipeline::new(source).collect().await.unwrap();
    assert_eq!(found, rows);
}

/// Those of `values` that a column of this `kind` refuses, and what it then holds.
pub(crate) async fn refused_by<V>(kind: &str, values: &[V]) -> (Vec<V>, Vec<String>)
where
    V: steadline_connectors::sql::Param<crate::scratch::Backend>
        + Clone
        + PartialOrd
        + Send
        + 'static,
{
    let scratch = Scratch::new(&format!("CREATE TABLE events (id {kind})")).await;
    let sink = scratch.db().table("events").insert(["id"], |id: &V| [id]);
    let mut letters = load(values.to_vec(), sink).await.unwrap();
    letters.sort_by(|a, b| a.partial_cmp(b).unwrap());
    (letters, scratch.ids().await)
}

pub(crate) async fn a_value_that_its_column_would_change_fails_its_row() {
    let (refused, stored) = refused_by("BIGINT", &["007", "+7", " 7", "0", "7"]).await;
    assert_eq!(refused, [" 7", "+7", "007"]);
    assert_eq!(stored, ["0", "7"]);
    let (refused, stored) = refused_by("DOUBLE", &[7_i64, (1 << 53) + 1]).await;
    assert_eq!(refused, [(1 << 53) + 1]);
    assert_eq!(stored, ["7"]);
    let texts = [
        "0.50",
        "0.30000000000000004",
        "0.12345678901234567891",
        "1e-999",
    ];
    let (refused, stored) = refused_by("DOUBLE", &texts).await;
    assert_eq!(refused, texts[2..]);
    assert_eq!(stored, ["0.30000000000000004", "0.5"]);
    let (_, stored) = refused_by("VARCHAR(30)", &[0.1 + 0.2]).await;
    assert_eq!(stored, ["0.30000000000000004"]);
}
