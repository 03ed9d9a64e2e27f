//! Kills a real process in the middle of a job that writes to a table, again and again.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, future};

use serde::Deserialize;
use steadline::checkpoint::Checkpoint;
use steadline::{OnItemFailure, Pipeline, transform};
use steadline_connectors::csv;
use steadline_connectors::postgres::Postgres;
use tempfile::tempdir;
use tokio::time::sleep;

use crate::server::{Schema, another_process, port};
use crate::sink::events;
use crate::source::{ids, numbers};

const KILLS: i64 = 20;
const ITEMS_A_RUN: i64 = 1000;
const ITEMS: i64 = (KILLS + 2) * ITEMS_A_RUN;

/// They tell a copy of this program to be the job.
const FOLDER: &str = "STEADLINE_KILL_FOLDER";
const URL: &str = "STEADLINE_KILL_URL";
const STALL_AT: &str = "STEADLINE_KILL_STALL_AT";

/// It refuses a few rows, so some kills come while a batch is being split.
const TABLES: &str = "CREATE TABLE events (id bigint CHECK (id % 997 <> 0));
    CREATE TABLE calm (LIKE events INCLUDING ALL);";

#[derive(Clone, Copy)]
enum Input {
    File,
    Query,
    /// The even ids from a file and the odd ones from a query, which interleave anew in each run.
    Merged,
}

#[derive(Deserialize)]
struct Line {
    id: i64,
}

/// Makes none, one or two rows of an item, and lets later items overtake some.
#[transform(concurrency = 16, ordered = false)]
async fn expand(id: &i64, stall_at: i64) -> Vec<i64> {
    if *id >= stall_at {
        future::pending::<()>().await;
    } else if id % 11 == 0 {
        sleep(Duration::from_millis(id.unsigned_abs() % 20)).await;
    }
    (0..id % 3).map(|part| id * 2 + part).collect()
}

async fn job(input: Input, folder: &Path, url: &str, table: &str, stall_at: i64) {
    let db = Postgres::new(url).unwrap();
    let file = || Pipeline::new(csv::source(folder.join("in.csv"))).map(|line: Line| line.id);
    let query = || Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"]).page(300)));
    let rows = |ids: Pipeline<i64>| ids.then(expand(stall_at)).flatten();
    let rows = match input {
        Input::File => rows(file()),
        Input::Query => rows(query()),
        Input::Merged => {
            rows(file().filter(|id| id % 2 == 0)).merge(rows(query().filter(|id| id % 2 == 1)))
        }
    };
    let sink = events(db.table(table))
        .batch(50)
        .linger(Duration::from_millis(5));
    rows.to(sink.concurrency(2).on_item_failure(OnItemFailure::Skip))
        .checkpoint(Checkpoint::new(folder.join(table)).every(Duration::from_millis(10)))
        .run()
        .await
        .unwrap();
}

async fn killed_often_is_as_undisturbed(test: &str, input: Input) {
    if let Some(folder) = env::var_os(FOLDER).map(PathBuf::from) {
        let stall_at = env::var(STALL_AT).unwrap().parse().unwrap();
        return job(input, &folder, &env::var(URL).unwrap(), "events", stall_at).await;
    }
    let (schema, folder) = (
        Schema::new(&(numbers(ITEMS) + TABLES)).await,
        tempdir().unwrap(),
    );
    let (folder, url, client) = (folder.path(), schema.url(port()), schema.client().await);
    let mut lines = "id\n".to_owned();
    (0..ITEMS).for_each(|id| writeln!(lines, "{id}").unwrap());
    fs::write(folder.join("in.csv"), lines).unwrap();
    job(input, folder, &url, "calm", ITEMS).await;

    let count = async |table: &str| -> i64 {
        let count = format!("SELECT count(*) FROM {table}");
        client.query_one_scalar(&count, &[]).await.unwrap()
    };
    let (mut random, mut kills_ahead_of_the_file) = (fastrand::Rng::with_seed(input as u64), 0);
    let mut watermark = 0;
    for kill in 0..KILLS {
        // However late the kill comes, the job cannot have finished.
        let stall_at = (kill + 2) * ITEMS_A_RUN;
        let mut command = another_process(test);
        command
            .env(FOLDER, folder)
            .env(URL, &url)
            .env(STALL_AT, stall_at.to_string());
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();

        let rows = kill * ITEMS_A_RUN + random.i64(0..ITEMS_A_RUN);
        // More than the last run can have left in flight, so this one has written too.
        let rows = rows.max(count("events").await + 101);
        while count("events").await < rows {
            assert_eq!(
                child.try_wait().unwrap(),
                None,
                "run {kill} ended by itself"
            );
            sleep(Duration::from_millis(1)).await;
        }
        std::thread::sleep(Duration::from_micros(random.u64(..3000)));
        child.kill().await.unwrap();

        // The table of places does not grow with the job.
        assert_eq!(
            count(&format!(
                "steadline_places WHERE batch > 0 AND until <= {watermark}"
            ))
            .await,
            0
        );
        let saved = fs::read(folder.join("events")).unwrap();
        let saved: serde_json::Value = serde_json::from_slice(&saved).unwrap();
        watermark = saved["saved"]["watermark"].as_u64().unwrap();
        let ahead = count(&format!(
            "steadline_places WHERE batch > 0 AND until > {watermark}"
        ))
        .await;
        let ahead = match input {
            Input::Merged => ahead,
            _ => count(&format!("events WHERE id >= 2 * {watermark}")).await,
        };
        kills_ahead_of_the_file += i64::from(ahead > 0);
    }
    assert!(kills_ahead_of_the_file >= KILLS / 2);
    job(input, folder, &url, "events", ITEMS).await;

    let expected = schema
        .column::<i64>("SELECT id FROM calm ORDER BY id")
        .await;
    assert!(expected.len() > 21_000);
    assert!(schema.ids().await == expected);
    assert_eq!(count("steadline_places WHERE batch > 0").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_file_to_a_table() {
    killed_often_is_as_undisturbed("kill::a_file_to_a_table", Input::File).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_query_to_a_table() {
    killed_often_is_as_undisturbed("kill::a_query_to_a_table", Input::Query).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn merged_sources_to_a_table() {
    killed_often_is_as_undisturbed("kill::merged_sources_to_a_table", Input::Merged).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_job_that_the_first_release_began_is_finished() {
    let schema = Schema::new(&(numbers(120) + include_str!("stored/format-1.sql"))).await;
    let folder = tempdir().unwrap();
    let checkpoint = include_str!("stored/format-1.checkpoint");
    fs::write(folder.path().join("events"), checkpoint).unwrap();
    job(
        Input::Query,
        folder.path(),
        &schema.url(port()),
        "events",
        120,
    )
    .await;
    let rows = (0..120).flat_map(|id| (0..id % 3).map(move |part| id * 2 + part));
    assert_eq!(schema.ids().await, Vec::from_iter(rows));
}
