//! A job with a checkpoint writes each row once, although the database is ahead of the file.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use steadline::checkpoint::Checkpoint;
use steadline::{Output, Pipeline, Report, RunError, RunErrorKind, source};
use steadline_connectors::postgres::{Postgres, Table};
use tempfile::tempdir;

use crate::proxy::{Fault, Proxy, Step};
use crate::server::{EVENTS, Schema};
use crate::sink::{Letters, events, keep};
use crate::source::{ids, message, numbers};

/// Copies numbers below `limit` to `events`, as the three ids from three times each.
async fn copy(db: &Postgres, limit: i64, checkpoint: Checkpoint) -> Result<Report, RunError> {
    let scan = db
        .scan("SELECT id FROM numbers WHERE id < $1", ["id"])
        .bind(limit);
    let sink = events(db.table("events")).batch(10);
    Pipeline::new(ids(scan.page(7)))
        .map(|id| Vec::from_iter(id * 3..id * 3 + 3))
        .flatten()
        .to(sink.dead_letters(keep(Letters::default())))
        .checkpoint(checkpoint)
        .run()
        .await
}

/// Drops a run, as a kill would, when it sends its `commits`th commit; `fault` befalls that one.
async fn cut_short(schema: &Schema, checkpoint: Checkpoint, commits: usize, fault: Fault) -> Proxy {
    let mut script = vec![(Step::Commit, None); commits];
    script.push((Step::Commit, Some(fault)));
    let proxy = Proxy::scripted(script).await;
    let db = Postgres::new(&schema.url(proxy.port)).unwrap();
    let faulted = async {
        while proxy.faults().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        ended = copy(&db, 100, checkpoint) => panic!("{ended:?}"),
        () = faulted => proxy,
    }
}

fn seldom(path: &Path) -> Checkpoint {
    Checkpoint::new(path).every(Duration::from_secs(600))
}

fn often(path: &Path) -> Checkpoint {
    Checkpoint::new(path).every(Duration::from_millis(1))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_still_in_flight_from_the_last_run_is_not_repeated() {
    let (schema, folder) = (
        Schema::new(&(numbers(100) + EVENTS)).await,
        tempdir().unwrap(),
    );
    let path = folder.path().join("job");
    let _proxy = cut_short(
        &schema,
        seldom(&path),
        5,
        Fault::Late(Duration::from_secs(1)),
    )
    .await;
    for _ in 0..2 {
        copy(&schema.db(), 100, seldom(&path)).await.unwrap();
        schema.until_quiet().await;
        assert_eq!(schema.ids().await, Vec::from_iter(0..300));
        assert_eq!(schema.count("steadline_places WHERE batch > 0").await, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_was_a_dead_letter_is_written_if_it_now_can_be() {
    let picky = "ALTER TABLE events ADD CONSTRAINT picky CHECK (id NOT IN (4, 6, 7, 8))";
    let (schema, folder) = (
        Schema::new(&(numbers(100) + EVENTS + picky)).await,
        tempdir().unwrap(),
    );
    let path = folder.path().join("job");
    let _proxy = cut_short(&schema, seldom(&path), 10, Fault::DropAfter).await;
    assert_eq!(schema.ids().await[..7], [0, 1, 2, 3, 5, 9, 10]);
    schema.run("ALTER TABLE events DROP CONSTRAINT picky").await;
    copy(&schema.db(), 100, seldom(&path)).await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..300));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_changed_query_or_a_database_that_lost_commits_is_refused() {
    let (schema, folder) = (
        Schema::new(&(numbers(100) + EVENTS)).await,
        tempdir().unwrap(),
    );
    let path = folder.path().join("job");
    let _proxy = cut_short(&schema, often(&path), 28, Fault::DropBefore).await;
    schema.until_quiet().await;
    let before = schema.ids().await;

    let changed = copy(&schema.db(), 99, often(&path)).await.unwrap_err();
    assert!(message(&changed).contains("another database, query"));
    assert_eq!(schema.ids().await, before);

    schema.run("TRUNCATE events, steadline_places").await;
    let restored = copy(&schema.db(), 100, often(&path)).await.unwrap_err();
    assert!(message(&restored).contains("lacks batches"));
    assert_eq!(schema.count("events").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_source_table_may_change_between_runs() {
    for (before, between) in [
        ("", "DELETE FROM numbers WHERE id = 3"),
        (
            "DELETE FROM numbers WHERE id < 50;",
            "INSERT INTO numbers SELECT generate_series(0, 49)",
        ),
    ] {
        let schema = Schema::new(&(numbers(100) + before + EVENTS)).await;
        let folder = tempdir().unwrap();
        let path = folder.path().join("job");
        let _proxy = cut_short(&schema, seldom(&path), 5, Fault::DropAfter).await;
        schema.run(between).await;
        copy(&schema.db(), 100, often(&path)).await.unwrap();
        assert_eq!(schema.ids().await, Vec::from_iter(0..300));
    }
}

/// Sends `ahead` items that hold nothing, and then ten ids. With none ahead, it then hangs.
#[source]
async fn pushed_back(#[output] out: &mut Output<Option<i64>>, ahead: u32) -> std::io::Result<()> {
    let mut out = out.positions::<()>()?;
    let mut others = (0..ahead).map(|_| (None, ()));
    while others.len() > 0 {
        out.send_some(&mut others).await?;
    }
    for id in 0..10_u32 {
        out.send_as(Some(id.into()), u64::from(id), ()).await?;
    }
    if ahead == 0 {
        std::future::pending::<()>().await;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_is_recognised_however_late_it_comes_again() {
    let (schema, folder) = (Schema::new(EVENTS).await, tempdir().unwrap());
    let (db, path) = (schema.db(), folder.path().join("job"));
    let run = |ahead| {
        let ids = Pipeline::new(pushed_back(ahead)).filter(Option::is_some);
        let job = ids.flatten().to(events(db.table("events")).batch(10));
        job.checkpoint(seldom(&path)).run()
    };
    let written = async {
        while schema.count("events").await < 10 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        ended = run(0) => panic!("{ended:?}"),
        () = written => {}
    }
    run(10_000_100).await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..10));
    assert_eq!(schema.count("steadline_places WHERE batch > 0").await, 0);
}

fn all_numbers(db: &Postgres) -> Pipeline<i64> {
    Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"])))
}

fn rebatched(ids: Pipeline<i64>) -> Pipeline<i64> {
    ids.batch(7, Duration::from_millis(1)).flatten()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_job_whose_rows_a_resume_would_double_is_refused() {
    let tables = "CREATE TABLE serial (key serial PRIMARY KEY, id bigint, UNIQUE (id, key));
        CREATE TABLE partial (id bigint); CREATE UNIQUE INDEX ON partial (id) WHERE id > 5";
    let schema = Schema::new(&(numbers(20) + EVENTS + tables)).await;
    let db = schema.db();
    let ignoring = |table| db.table(table).insert_or_ignore(["id"], |id: &i64| [id]);
    let merged = all_numbers(&db).merge(rebatched(all_numbers(&db)));
    for (rows, sink, cause) in [
        (
            rebatched(all_numbers(&db)),
            events(db.table("events")),
            "`batch`",
        ),
        (merged, events(db.table("events")), "`batch`"),
        (
            all_numbers(&db).take(5),
            events(db.table("events")),
            "`take`",
        ),
        (rebatched(all_numbers(&db)), ignoring("events"), "`batch`"),
        (rebatched(all_numbers(&db)), ignoring("serial"), "`batch`"),
        (rebatched(all_numbers(&db)), ignoring("partial"), "`batch`"),
    ] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("job");
        let error = rows.to(sink).checkpoint(&path).run().await.unwrap_err();
        let text = message(&error);
        assert!(text.contains(cause) && text.contains("`upsert`"), "{text}");
        assert_eq!((error.kind(), path.exists()), (RunErrorKind::Setup, false));
    }
    assert_eq!(
        schema.count("events").await + schema.count("serial").await,
        0
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_a_branch_of_its_own_or_consent_lets_such_a_job_run() {
    let tables = "CREATE TABLE keyed (id bigint, other serial, UNIQUE (id) INCLUDE (other));
        CREATE TABLE updated (id bigint PRIMARY KEY); CREATE TABLE lax (id bigint)";
    let schema = Schema::new(&(numbers(20) + EVENTS + tables)).await;
    let (db, folder) = (schema.db(), tempdir().unwrap());
    let [plain, batched] = all_numbers(&db).broadcast();
    let [keyed, updated, lax] = rebatched(batched).broadcast();
    let job = (plain.to(events(db.table("events"))))
        .and(keyed.to(db.table("keyed").insert_or_ignore(["id"], |id: &i64| [id])))
        .and(updated.to(db.table("updated").upsert(["id"], ["id"], |id: &i64| [id])))
        .and(lax.to(events(db.table("lax")).at_least_once()));
    job.checkpoint(folder.path().join("job"))
        .run()
        .await
        .unwrap();
    for table in ["events", "keyed", "updated", "lax"] {
        assert_eq!(schema.count(table).await, 20);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn such_a_job_fails_a_row_that_its_key_would_let_in_twice() {
    for (nulls, upsert, written) in [
        ("", true, 4),
        ("", false, 4),
        ("NULLS NOT DISTINCT", true, 5),
    ] {
        let table = format!("CREATE TABLE keyed (id bigint UNIQUE {nulls})");
        let (schema, folder) = (
            Schema::new(&(numbers(5) + &table)).await,
            tempdir().unwrap(),
        );
        let (db, id) = (schema.db(), |id: &i64| Some(*id).filter(|&id| id != 2));
        let table = db.table("keyed").computed("id", id);
        let sink = match upsert {
            true => table.upsert(["id"], [], |_| []),
            false => table.insert_or_ignore([], |_| []),
        };
        let letters = Letters::default();
        let job = rebatched(all_numbers(&db)).to(sink.dead_letters(keep(letters.clone())));
        let job = job.checkpoint(folder.path().join("job"));
        job.run().await.unwrap();
        assert_eq!(schema.count("keyed").await, written);
        assert_eq!(letters.lock().unwrap().len() as i64, 5 - written);
    }
}

/// Sends the numbers below 30,000, and fails when it comes to `stop`.
#[source]
async fn counting(#[output] out: &mut Output<i64>, stop: i64) -> std::io::Result<()> {
    let mut out = out.positions::<i64>()?;
    for id in out.resume_after().map_or(0, |last| last + 1)..30_000 {
        if id == stop {
            return Err(std::io::Error::other("stop here"));
        }
        out.send(id, id).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_older_copy_of_the_checkpoint_is_refused_during_the_job_and_after_it() {
    let (schema, folder) = (Schema::new(EVENTS).await, tempdir().unwrap());
    let (db, path) = (schema.db(), folder.path().join("job"));
    let run = |stop, table| {
        let job = Pipeline::new(counting(stop)).to(events(table));
        job.checkpoint(often(&path)).run()
    };
    run(5_000, db.table("events")).await.unwrap_err();
    let older = std::fs::read(&path).unwrap();
    run(12_000, db.table("events")).await.unwrap_err();
    for stop in [20_000, 30_000] {
        assert_eq!(run(stop, db.table("events")).await.is_ok(), stop == 30_000);
        let (latest, rows) = (std::fs::read(&path).unwrap(), schema.count("events").await);
        std::fs::write(&path, &older).unwrap();
        let refusal = run(30_000, db.table("events")).await.unwrap_err();
        assert!(message(&refusal).contains("the checkpoint is older"));
        assert_eq!(schema.count("events").await, rows);
        std::fs::write(&path, latest).unwrap();
    }
    assert_eq!(schema.ids().await, Vec::from_iter(0..30_000));

    std::fs::write(&path, &older).unwrap();
    run(30_000, db.table("events").at_least_once())
        .await
        .unwrap();
    assert!(schema.count("events").await > 30_000);
}

/// Writes `parts` of one item, of which the table refuses 99 and so fails the run.
async fn flattened(table: Table, parts: [i64; 4], path: &Path) -> Result<Report, RunError> {
    let rows = Pipeline::new(counting(30_000)).filter(|id| *id == 0);
    let rows = rows.map(move |_| parts.to_vec()).flatten();
    rows.to(events(table).batch(1))
        .checkpoint(seldom(path))
        .run()
        .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn parts_may_change_in_a_resume_but_not_change_places() {
    for (again, at_least_once, ids) in [
        ([1, 2, 3, 4], false, &[1, 2, 3, 4][..]),
        ([11, 12, 13, 14], false, &[1, 2, 13, 14]),
        ([3, 4, 1, 2], false, &[1, 2]),
        ([3, 2, 1, 4], true, &[1, 1, 2, 3, 4]),
    ] {
        let schema = Schema::new("CREATE TABLE events (id bigint CHECK (id <> 99))").await;
        let (db, folder) = (schema.db(), tempdir().unwrap());
        let (table, path) = (|| db.table("events"), folder.path().join("job"));
        flattened(table(), [1, 2, 99, 4], &path).await.unwrap_err();
        let table = if at_least_once {
            table().at_least_once()
        } else {
            table()
        };
        let refusal = flattened(table, again, &path).await.err();
        assert_eq!(schema.ids().await, ids);
        let is_refused = refusal.is_some_and(|it| message(&it).contains("another order"));
        assert_eq!(is_refused, ids.len() < 4);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_part_of_a_set_is_written_once_whatever_its_order_and_a_new_flatten_is_refused() {
    let table = "CREATE TABLE events (id bigint CONSTRAINT picky CHECK (id NOT IN (98, 99)))";
    let (schema, folder) = (Schema::new(table).await, tempdir().unwrap());
    let (db, path) = (schema.db(), folder.path().join("job"));
    let run = |reshape: fn(Pipeline<i64>) -> Pipeline<i64>| {
        let first = Pipeline::new(counting(30_000)).filter(|id| *id == 0);
        let rows = reshape(first.map(|_| HashSet::<i64>::from_iter(0..100)).flatten());
        rows.to(events(db.table("events")).batch(1))
            .checkpoint(seldom(&path))
            .run()
    };
    for _ in 0..3 {
        run(|rows| rows).await.unwrap_err();
    }
    schema.run("ALTER TABLE events DROP CONSTRAINT picky").await;
    let before = schema.count("events").await;
    let refusal = run(|rows| rows.map(|id| vec![id]).flatten())
        .await
        .unwrap_err();
    assert_eq!(
        (refusal.kind(), schema.count("events").await),
        (RunErrorKind::Checkpoint, before)
    );
    run(|rows| rows).await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..100));
}
