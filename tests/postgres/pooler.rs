//! Behind PgBouncer in transaction mode, which `tests/services pgbouncer` provides.

use std::env;

use futures::future::join_all;
use steadline::{OnItemFailure, Pipeline, Verdict};
use steadline_connectors::postgres::{Postgres, Resilience};
use tempfile::tempdir;

use crate::server::{EVENTS, Schema, another_process, password, result_of, variable};
use crate::sink::events;
use crate::source::{ids, numbers};

fn url() -> String {
    let (port, password) = (variable("STEADLINE_PGBOUNCER_PORT"), password());
    format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres")
}

/// It repeats no call, so that one that needs a second attempt shows.
fn pooled() -> Postgres {
    let once = Resilience::default()
        .reads(|it| it.retries(0))
        .writes(|it| it.retries(0));
    Postgres::builder(&url()).resilience(once).build().unwrap()
}

/// Holds both of the pooler's sessions at once, which no other client must be keeping.
async fn open_both_sessions() {
    let (db, both) = (pooled(), tokio::sync::Barrier::new(2));
    let hold = || db.read(async |_| Ok(both.wait().await));
    futures::try_join!(hold(), hold()).unwrap();
}

/// The driver numbers its statements from 0 in each process, so it takes two for names to clash.
#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn two_jobs_each_write_to_their_own_table() {
    const JOB: &str = "STEADLINE_POOLED_JOB";
    if let Ok(job) = env::var(JOB) {
        let (schema, first) = job.split_once(' ').unwrap();
        let (db, first) = (pooled(), first.parse::<i64>().unwrap());
        let sink = events(db.table(&format!("from_{first}")).in_schema(schema)).batch(10);
        let job = Pipeline::iter(first..first + 1000).to(sink);
        job.run().await.unwrap();
        let insert = format!("INSERT INTO {schema}.from_{first} VALUES ($1)");
        for id in first + 1000..first + 1100 {
            let commit = db.commit(async |tx| {
                let insert = tx.prepare_cached(&insert).await?;
                Ok(tx.execute(&insert, &[&id]).await?)
            });
            commit.await.unwrap();
        }
        return println!("result done");
    }
    let schema =
        Schema::alone("CREATE TABLE from_0 (id bigint); CREATE TABLE from_5000 (id bigint)").await;
    open_both_sessions().await;
    let jobs = [0, 5000].map(async |first| {
        let mut job = another_process("pooler::two_jobs_each_write_to_their_own_table");
        result_of(job.env(JOB, format!("{} {first}", schema.name))).await;
        let written = format!("SELECT id FROM from_{first} ORDER BY id");
        assert!(schema.column::<i64>(&written).await == Vec::from_iter(first..first + 1100));
    });
    join_all(jobs).await;
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn a_scan_an_upsert_and_a_checkpoint_leave_nothing_in_the_sessions() {
    let keyed = "CREATE TABLE keyed (id bigint PRIMARY KEY CHECK (id <> 7))";
    let schema = Schema::alone(&(numbers(100) + EVENTS + keyed)).await;
    open_both_sessions().await;
    let (db, folder, name) = (pooled(), tempdir().unwrap(), &schema.name);
    let scan = db.scan(&format!("SELECT id FROM {name}.numbers"), ["id"]);
    let [plain, keyed] = Pipeline::new(ids(scan.page(7))).broadcast();
    let upsert = (db.table("keyed").in_schema(name)).upsert(["id"], ["id"], |id: &i64| [id]);
    let upsert = upsert.on_item_failure(OnItemFailure::Skip);
    let job = (plain.to(events(db.table("events").in_schema(name)).batch(9)))
        .and(keyed.to(upsert.batch(9)));
    let job = job.checkpoint(folder.path().join("job"));
    job.run().await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..100));
    assert_eq!(schema.count("keyed").await, 99);

    let (other, connection) =
        (tokio_postgres::connect(&url(), tokio_postgres::NoTls).await).unwrap();
    tokio::spawn(connection);
    let left = "SELECT name FROM pg_prepared_statements WHERE name NOT LIKE 'PGBOUNCER%'
        UNION SELECT relname::text FROM pg_class WHERE relnamespace = pg_my_temp_schema()";
    for _ in 0..4 {
        assert_eq!(other.query_typed(left, &[]).await.unwrap().len(), 0);
    }
}

/// The driver looks up each new type with statements that it prepares once and keeps.
#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn each_transaction_may_meet_a_new_type() {
    let types: String = (0..6)
        .map(|n| format!("CREATE TYPE mood{n} AS ENUM ('calm'); CREATE TYPE pair{n} AS (a int);"))
        .collect();
    let schema = Schema::alone(&types).await;
    open_both_sessions().await;
    let (db, name) = (pooled(), &schema.name);
    let mut kept = Vec::new();
    for n in 0..6 {
        let query = format!("SELECT 'calm'::{name}.mood{n}, NULL::{name}.pair{n}");
        let row = match n % 2 {
            0 => {
                db.read(async |tx| Ok(tx.query_one(&query, &[]).await?))
                    .await
            }
            _ => {
                db.commit(async |tx| Ok(tx.query_one(&query, &[]).await?))
                    .await
            }
        };
        let row = row.unwrap();
        assert_eq!(row.columns()[0].type_().name(), format!("mood{n}"));
        // A row keeps its statement open.
        kept.push(row);
    }
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn a_copy_that_fails_gives_its_session_back() {
    let schema = Schema::alone("CREATE TABLE events (id bigint CHECK (id % 10 > 0))").await;
    let db = pooled();
    let sink = events(db.table("events").in_schema(&schema.name)).concurrency(3);
    let job = Pipeline::iter(0..100).to(sink.batch(20).on_item_failure(OnItemFailure::Skip));
    job.run().await.unwrap();
    assert_eq!(schema.count("events").await, 90);
    open_both_sessions().await;
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn a_login_that_the_pooler_refuses_is_fatal() {
    for (setting, why) in [
        ("password=wrong", "authentication failed"),
        ("dbname=missing", "no such database"),
        ("options=-cgeqo=off", "unsupported startup parameter"),
    ] {
        let db = Postgres::new(&format!("{}?{setting}", url())).unwrap();
        let error = db.read(async |_| Ok(())).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Fatal);
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn a_store_is_refused_since_its_lock_would_stay_in_a_session_that_others_use() {
    let _turn = Schema::alone("").await;
    let refusal = pooled().store("job").delete().await.unwrap_err();
    assert!(
        refusal.to_string().contains("connect to the server itself"),
        "{refusal}"
    );
}
