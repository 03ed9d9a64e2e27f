//! What is particular to SQLite: its file, its locks and its loose types.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use steadline::{Pipeline, Verdict};
use steadline_connectors::sqlite::{Resilience, Sqlite};
use tempfile::tempdir;
use tokio::sync::Notify;

use crate::scratch::Scratch;
use crate::shared::commit::{INSERT, append};
use crate::shared::scan::read;
use crate::shared::sink::{refused, refused_by};
use crate::shared::{EVENTS, events, expect, ids, load, numbers, texts};

/// It keeps a commit waiting, and not the work before that.
const READING: &str = "BEGIN; SELECT count(*) FROM events";

#[tokio::test]
async fn a_file_that_is_missing_or_is_no_database_is_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("typo.db");
    refused(
        events(Sqlite::new(&path).unwrap().table("events")),
        "typo.db",
    )
    .await;
    assert!(!path.exists());
    let db = Sqlite::builder(&path).create_if_missing().build().unwrap();
    (db.commit(async |tx| Ok(tx.execute(EVENTS, &[]).await?)))
        .await
        .unwrap();
    assert_eq!(append(&db, 1).await.unwrap(), 1);

    let path = folder.path().join("notes.txt");
    fs::write(&path, "id\n1\n".repeat(100)).unwrap();
    refused(
        events(Sqlite::new(&path).unwrap().table("events")),
        "not a database",
    )
    .await;
    expect(Sqlite::new(":memory:"), "use a file");
    expect(Sqlite::new(""), "the path is not valid");
}

#[tokio::test]
async fn a_commit_that_meets_a_lock_is_repeated_by_one_layer() {
    let scratch = Scratch::new(EVENTS).await;
    let builder = Sqlite::builder(scratch.path()).busy_timeout(Duration::ZERO);
    let resilience = Resilience::default().writes(|it| it.retries(2));
    let (db, runs) = (
        builder.resilience(resilience).build().unwrap(),
        AtomicU32::new(0),
    );
    let reader = scratch.run(READING).await;
    let commit = db.commit(async |tx| {
        runs.fetch_add(1, Ordering::SeqCst);
        Ok(tx.execute(INSERT, &[&1]).await?)
    });
    let error = commit.await.unwrap_err();
    assert_eq!(
        (error.verdict(), error.code()),
        (Verdict::Exhausted, Some("5"))
    );
    assert_eq!(runs.into_inner(), 3);
    drop(reader);
    append(&db, 2).await.unwrap();
    assert_eq!(scratch.ids().await, ["2"]);
}

/// Its thread is still in `COMMIT` when the attempt's time is up.
#[tokio::test]
async fn a_commit_that_is_cut_off_is_unknown_without_a_token_and_lands_once_with_one() {
    let scratch = Scratch::new(EVENTS).await;
    append(&scratch.db().with_tokens(), 0).await.unwrap();
    for (id, db) in [(1, scratch.db()), (2, scratch.db().with_tokens())] {
        let (reader, has_worked) = (scratch.run(READING).await, Notify::new());
        let commit = db.commit(async |tx| {
            tx.execute(INSERT, &[&id]).await?;
            has_worked.notify_one();
            Ok(())
        });
        let cut_off = async {
            has_worked.notified().await;
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(31)).await;
            tokio::time::resume();
            tokio::task::yield_now().await;
            drop(reader);
        };
        let (result, ()) = tokio::join!(biased; commit, cut_off);
        assert_eq!(
            result.err().map(|it| it.verdict()),
            (id == 1).then_some(Verdict::Unknown)
        );
        // This waits for that thread.
        scratch.run("BEGIN EXCLUSIVE").await;
    }
    assert_eq!(
        scratch
            .rows("SELECT id FROM events WHERE id <> 1 ORDER BY id")
            .await,
        ["0", "2"]
    );
}

#[tokio::test]
async fn a_job_reads_and_writes_one_file_in_either_journal_mode() {
    for mode in ["DELETE", "WAL"] {
        let tables = format!("PRAGMA journal_mode = {mode}; {EVENTS} {}", numbers(2_000));
        let scratch = Scratch::new(&tables).await;
        let db = scratch.db();
        let source = ids(db.scan("SELECT id FROM numbers", ["id"]).page(100));
        let sink = events(db.table("events")).batch(100).concurrency(4);
        Pipeline::new(source).to(sink).run().await.unwrap();
        assert_eq!(scratch.ids().await, texts(0..2_000));
        assert_eq!(
            scratch.rows("PRAGMA journal_mode").await,
            [mode.to_lowercase()]
        );
    }
}

#[tokio::test]
async fn a_row_may_be_refused_by_a_trigger_a_type_or_the_commit() {
    let tables = "CREATE TABLE parents (id INTEGER PRIMARY KEY); INSERT INTO parents VALUES (1), (2), (4);
        CREATE TABLE events (id INTEGER REFERENCES parents DEFERRABLE INITIALLY DEFERRED) STRICT;
        CREATE TRIGGER no BEFORE INSERT ON events WHEN new.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'no'); END";
    let scratch = Scratch::new(tables).await;
    let sink = scratch
        .db()
        .table("events")
        .insert(["id"], |id: &&str| [id]);
    let mut letters = load(vec!["1", "2", "3", "x", "4"], sink).await.unwrap();
    letters.sort_unstable();
    assert_eq!(letters, ["2", "3", "x"]);
    assert_eq!(scratch.ids().await, ["1", "4"]);
}

#[tokio::test]
async fn a_decimal_that_would_lose_digits_is_refused() {
    let scratch = Scratch::new("CREATE TABLE events (id DECIMAL(30, 2))").await;
    let sink = scratch
        .db()
        .table("events")
        .insert(["id"], |id: &&str| [id]);
    let amounts = vec![
        "19.9000000000000000",
        "12345678901234567.89",
        "1234567890123456789",
    ];
    assert_eq!(load(amounts, sink).await.unwrap(), ["12345678901234567.89"]);
    assert_eq!(scratch.ids().await, ["19.9", "1234567890123456789"]);
}

#[tokio::test]
async fn any_column_that_would_round_text_refuses_it() {
    let large = "18446744073709551615";
    for (kind, refused) in [("BIGINT", 1), ("money", 1), ("VARCHAR(30)", 0), ("", 0)] {
        let scratch = Scratch::new(&format!("CREATE TABLE events (id {kind})")).await;
        let sink = (scratch.db().table("events")).insert(["id"], |id: &&str| [id]);
        assert_eq!(load(vec![large], sink).await.unwrap().len(), refused);
        assert_eq!(scratch.ids().await, vec![large; 1 - refused], "{kind}");
    }
}

#[tokio::test]
async fn a_column_that_is_not_for_numbers_keeps_text_as_it_is_written_or_refuses_it() {
    let codes = [
        "007",
        "1.10",
        "12E3",
        "5.0",
        "1.5",
        "12",
        "2026-01-02",
        "NaN",
    ];
    for kind in ["STRING", "ANY", "UUID"] {
        let (refused, stored) = refused_by(kind, &codes).await;
        assert_eq!(refused, codes[..4], "{kind}");
        assert_eq!(stored, codes[4..], "{kind}");
    }
    for kind in ["TEXT", "", "ANY) STRICT; SELECT (1"] {
        assert_eq!(refused_by(kind, &codes).await.1.len(), codes.len());
    }
}

#[tokio::test]
async fn a_key_may_mix_types_but_not_tie_across_them() {
    let table =
        "CREATE TABLE t (id, k); INSERT INTO t VALUES (3, x'00'), (2, '0'), (1, 1.5), (0, 1)";
    let scratch = Scratch::new(table).await;
    let scan = || scratch.db().scan("SELECT * FROM t", ["k"]).page(1);
    assert_eq!(read(scan()).await.unwrap(), [0, 1, 2, 3]);
    scratch.run("INSERT INTO t VALUES (4, 1.0)").await;
    expect(read(scan()).await, "the same key");
}

#[tokio::test]
async fn a_bad_row_fails_alone_however_much_its_failure_undoes() {
    for table in [
        "CREATE TABLE events (id UNIQUE ON CONFLICT FAIL); INSERT INTO events VALUES (7), (300)",
        "CREATE TABLE events (id UNIQUE ON CONFLICT ROLLBACK); INSERT INTO events VALUES (7), (300)",
        "CREATE TABLE events (id); INSERT INTO events VALUES (7), (300);
        CREATE TRIGGER picky AFTER INSERT ON events WHEN new.id IN (7, 300)
        BEGIN SELECT RAISE(FAIL, 'no'); END",
        "PRAGMA foreign_keys = OFF; CREATE TABLE known (id PRIMARY KEY);
        WITH n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n LIMIT 400)
        INSERT INTO known SELECT id FROM n WHERE id NOT IN (7, 300);
        CREATE TABLE events (id REFERENCES known DEFERRABLE INITIALLY DEFERRED);
        INSERT INTO events VALUES (7), (300)",
    ] {
        let scratch = Scratch::new(table).await;
        let sink = events(scratch.db().table("events"));
        assert_eq!(load(Vec::from_iter(0..400), sink).await.unwrap(), [7, 300]);
        assert_eq!(scratch.ids().await, texts(0..400));
    }
}
