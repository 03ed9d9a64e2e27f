//! The same, on the server that `tests/services postgres` provides.

use std::env;
use std::time::SystemTime;

use serde_json::json;
use steadline::Pipeline;
use steadline_connectors::postgres::Postgres;

use crate::command::Operator;
use crate::letters::{samples, sum_up_mark_and_replay};
use crate::stores::{Books, crash, marks_let_a_job_go_on, numbers, pay, receipts};

async fn in_a_schema(name: &str) -> (Operator, Postgres) {
    // So that it is never some other `DATABASE_URL` that is used.
    env::var("STEADLINE_POSTGRES_HOME").expect("run `tests/services postgres`");
    let schema = format!(
        "{name}_{}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros()
    );
    let url = env::var("DATABASE_URL").unwrap();
    let url = format!("{url}?sslmode=disable&options=-csearch_path%3D{schema}");
    let (db, create) = (
        Postgres::new(&url).unwrap(),
        format!("CREATE SCHEMA {schema}"),
    );
    let created = db.commit(async |tx| Ok(tx.batch_execute(&create).await?));
    created.await.unwrap();
    let mut operator = Operator::new();
    operator.flags = vec!["--postgres".to_owned(), url];
    (operator, db)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn marks_let_a_job_in_postgres_go_on() {
    let (operator, db) = in_a_schema("marks").await;
    marks_let_a_job_go_on(&operator, db.store("job")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn letters_in_postgres_are_summed_up_marked_and_replayed() {
    let (operator, db) = in_a_schema("letters").await;
    operator.says("letters job", 2, "there is no store `job` in PostgreSQL");
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()";
    let tables = db.read(async |tx| Ok(tx.query_one_scalar::<i64, _>(tables, &[]).await?));
    assert_eq!(tables.await.unwrap(), 0);

    let store = db.store("job");
    Pipeline::iter(samples())
        .to(store.dead_letters())
        .await
        .unwrap();
    sum_up_mark_and_replay(&operator, async |all| {
        let replay = if all {
            store.replay().include_unknown()
        } else {
            store.replay()
        };
        Pipeline::new(replay.source()).collect().await.unwrap()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_write_that_has_its_letter_is_in_doubt_only_there() {
    let (operator, db) = in_a_schema("both").await;
    let (store, books) = (db.store("job"), Books::default());
    let job = |books: Books| {
        let pay = pay(books.clone()).dead_letters(store.dead_letters());
        let job = Pipeline::new(numbers(7)).then(pay).to(receipts(books));
        job.checkpoint(store.clone())
    };
    let stopped = crash(&operator, job(books.hanging())).await;
    let key = stopped["in_doubt"][0]["key"].as_str().unwrap();

    // It writes the letters, and is gone before its next save.
    let rarely = steadline::checkpoint::Checkpoint::from(store.clone())
        .every(std::time::Duration::from_secs(3600));
    let mut next = job(books.clone()).checkpoint(rarely);
    next.control().pause();
    let run = tokio::spawn(next.run());
    let status = operator.status_when(|it| it["letters_in_doubt"] == 2);
    assert_eq!(
        (&status["in_doubt"], &status["sources"]),
        (&json!([]), &stopped["sources"])
    );
    run.abort();
    operator.says(
        &format!("mark job not-applied {key}"),
        2,
        "no write in doubt",
    );
}
