//! Trouble that is no row's fault, and damage that would come slowly.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use steadline::{OnItemFailure, Pipeline, Verdict};
use steadline_connectors::postgres::Postgres;
use tokio::time::timeout;

use crate::commit::append;
use crate::server::{EVENTS, Schema, port};
use crate::sink::{events, load, trigger};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_limit_that_the_table_has_reached_fails_the_run() {
    let used_up = "CREATE SEQUENCE keys MAXVALUE 40;
        CREATE TABLE events (id bigint, key int DEFAULT nextval('keys'))";
    // What the server answers when it stops for want of transaction ids.
    let stopped = trigger(
        "RAISE program_limit_exceeded USING MESSAGE = 'database is not accepting commands';",
    );
    let last_partition = "CREATE TABLE events (id bigint) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (40)";
    for (tables, why) in [
        (used_up, "maximum value"),
        (&stopped, "54000"),
        (last_partition, "no partition"),
    ] {
        let schema = Schema::new(tables).await;
        let (result, letters) = load(events(schema.db().table("events")), 100).await;
        let error = result.unwrap_err();
        assert_eq!((error.verdict(), letters), (Verdict::Fatal, vec![]));
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_value_too_large_for_its_index_is_the_rows_own_fault() {
    let schema = Schema::new("CREATE TABLE names (name text PRIMARY KEY)").await;
    let mut random = fastrand::Rng::with_seed(1);
    let names = [1, 4000, 2, 20_000].map(|n| (0..n).map(|_| random.alphanumeric()).collect());
    let sink = schema
        .db()
        .table("names")
        .insert(["name"], |it: &String| [it]);
    let job = Pipeline::iter(names).to(sink.on_item_failure(OnItemFailure::Skip));
    job.run().await.unwrap();
    assert_eq!(schema.count("names").await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_refused_login_is_fatal() {
    let schema = Schema::new(EVENTS).await;
    for setting in ["password=wrong", "user=nobody", "dbname=missing"] {
        let db = Postgres::new(&format!("{} {setting}", schema.url(port()))).unwrap();
        let error = append(&db, 1).await.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Fatal, 1));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_that_cannot_take_the_statement_fails_at_once_and_says_why() {
    let schema = Schema::new("CREATE TABLE events (id bigint UNIQUE DEFERRABLE)").await;
    let sink = schema
        .db()
        .table("events")
        .insert_or_ignore(["id"], |id: &i64| [id]);
    let ended = timeout(Duration::from_secs(10), sink.call(vec![1])).await;
    let error = ended.unwrap().unwrap_err().to_string();
    assert!(error.contains("deferrable"), "{error}");
}

/// Autovacuum cannot reach a temporary table, which so holds back the database's oldest transaction.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_upsert_leaves_no_temporary_table() {
    let schema = Schema::new("CREATE TABLE events (id bigint PRIMARY KEY)").await;
    let db = Postgres::builder(&schema.url(port())).connections(1);
    let db = db.build().unwrap();
    let sink = db.table("events").upsert(["id"], ["id"], |id: &i64| [id]);
    sink.call(vec![1]).await.unwrap();
    let count = "SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()";
    let count = db.read(async |tx| Ok(tx.query_one_scalar::<i64, _>(count, &[]).await?));
    assert_eq!(count.await.unwrap(), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_upsert_takes_a_table_named_excluded() {
    let schema = Schema::new("CREATE TABLE excluded (id bigint PRIMARY KEY, n bigint)").await;
    for n in [1, 2] {
        let table = schema.db().table("excluded");
        let sink = table.upsert(["id"], ["id", "n"], |n: &i64| [&0_i64, n]);
        sink.call(vec![n]).await.unwrap();
    }
    assert_eq!(schema.column::<i64>("SELECT n FROM excluded").await, [2]);
}

static ALIVE: AtomicUsize = AtomicUsize::new(0);
static MOST_ALIVE: AtomicUsize = AtomicUsize::new(0);

/// All rows share their bytes, so that the test itself needs little memory.
struct Large(&'static [u8]);

impl Drop for Large {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn few_large_rows_are_held_at_a_time() {
    let schema = Schema::new(
        "CREATE TABLE files (body bytea); CREATE FUNCTION cut() RETURNS trigger
        LANGUAGE plpgsql AS $$ BEGIN NEW.body = ''; RETURN NEW; END $$;
        CREATE TRIGGER cut BEFORE INSERT ON files FOR EACH ROW EXECUTE FUNCTION cut()",
    )
    .await;
    let body = &*vec![0; 1 << 20].leak();
    let rows = (0..4000).map(move |_| {
        MOST_ALIVE.fetch_max(ALIVE.fetch_add(1, Relaxed) + 1, Relaxed);
        Large(body)
    });
    let sink = schema
        .db()
        .table("files")
        .insert(["body"], |it: &Large| [&it.0]);
    Pipeline::iter(rows).to(sink).run().await.unwrap();
    assert_eq!(schema.count("files").await, 4000);
    let most = MOST_ALIVE.load(Relaxed);
    assert!(most < 100, "{most} MiB at once");
}
