//! A job with a checkpoint writes each row once.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use steadline::checkpoint::Checkpoint;
use steadline::{DeadLetter, Output, Pipeline, Report, RunError, Verdict, source};
use tempfile::tempdir;
use tokio::time::sleep;

use super::{Db, EVENTS, events, expect, ids, numbers, texts};
use crate::scratch::Scratch;

/// Sends the numbers below 3,000, and fails when it comes to `stop`.
#[source]
async fn counting(#[output] out: &mut Output<i64>, stop: i64) -> io::Result<()> {
    let mut out = out.positions::<i64>()?;
    for id in out.resume_after().map_or(0, |last| last + 1)..3_000 {
        if id == stop {
            return Err(io::Error::other("stop here"));
        }
        out.send(id, id).await?;
    }
    Ok(())
}

async fn count_up(db: &Db, stop: i64, path: &Path) -> Result<Report, RunError> {
    let job = Pipeline::new(counting(stop)).to(events(db.table("events")).batch(100));
    job.checkpoint(path).run().await
}

#[steadline::transform(timeout = off)]
async fn stall_at(id: &i64, stall: i64) -> i64 {
    if *id == stall {
        std::future::pending::<()>().await;
    }
    *id
}

pub(crate) async fn each_row_is_written_once_though_the_database_is_ahead() {
    let (scratch, folder) = (
        Scratch::new(&(numbers(100) + EVENTS)).await,
        tempdir().unwrap(),
    );
    let copy = |stall| {
        let db = scratch.db();
        let checkpoint = Checkpoint::new(folder.path().join("job"));
        Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"]).page(7)))
            .then(stall_at(stall))
            .map(|id| Vec::from_iter(id * 3..id * 3 + 3))
            .flatten()
            .to(events(db.table("events")).batch(10).concurrency(2))
            .checkpoint(checkpoint.every(Duration::from_secs(600)))
            .run()
    };
    // Each run is dropped, as by a kill, before it has saved any progress.
    for stall in [30, 60] {
        let written = async {
            while scratch.ids().await.len() < 2 * stall {
                sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::select! {
            ended = copy(stall as i64) => panic!("{ended:?}"),
            () = written => {}
        }
    }
    copy(-1).await.unwrap();
    assert_eq!(scratch.ids().await, texts(0..300));
    assert!(
        scratch
            .rows("SELECT batch FROM steadline_places")
            .await
            .is_empty()
    );
}

#[steadline::transform]
fn fail_at(id: &i64, bad: &[i64]) -> io::Result<i64> {
    match bad.contains(id) {
        true => Err(io::ErrorKind::InvalidData.into()),
        false => Ok(*id),
    }
}

#[steadline::sink]
fn review(letter: DeadLetter<i64>, letters: Arc<Mutex<Vec<(i64, Verdict)>>>) {
    letters.lock().unwrap().push((letter.item, letter.verdict));
}

pub(crate) async fn the_letter_of_an_item_that_has_a_row_already_is_not_for_replay() {
    for flattens in [false, true] {
        let (scratch, folder) = (Scratch::new(EVENTS).await, tempdir().unwrap());
        let letters = Arc::new(Mutex::new(Vec::new()));
        let copy = |bad: Vec<i64>, stall| {
            let checkpoint = Checkpoint::new(folder.path().join("job"));
            let mut ids = Pipeline::new(counting(-1))
                .then(stall_at(stall))
                .then(fail_at(bad).dead_letters(review(letters.clone())));
            if flattens {
                ids = ids.map(|id| vec![id]).flatten();
            }
            ids.to(events(scratch.db().table("events")).linger(Duration::from_millis(2)))
                .checkpoint(checkpoint.every(Duration::from_secs(600)))
                .run()
        };
        let written = async {
            while scratch.ids().await.len() < 9 {
                sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::select! {
            ended = copy(vec![3], 10) => panic!("{ended:?}"),
            () = written => {}
        }
        letters.lock().unwrap().clear();
        let report = copy(vec![3, 5, 20], -1).await.unwrap();
        assert_eq!(report.node("fail_at").unwrap().unknown, 1);
        let expected = [
            (3, Verdict::Permanent),
            (5, Verdict::Unknown),
            (20, Verdict::Permanent),
        ];
        assert_eq!(*letters.lock().unwrap(), expected);
        assert_eq!(scratch.ids().await.len(), 2_998);
    }
}

pub(crate) async fn an_older_checkpoint_or_lost_batches_are_refused() {
    let (scratch, folder) = (Scratch::new(EVENTS).await, tempdir().unwrap());
    let (db, path) = (scratch.db(), folder.path().join("job"));
    expect(count_up(&db, 500, &path).await, "counting");
    let older = fs::read(&path).unwrap();
    for stop in [1_000, 1_500] {
        expect(count_up(&db, stop, &path).await, "counting");
    }
    let (latest, rows) = (fs::read(&path).unwrap(), scratch.ids().await);

    fs::write(&path, older).unwrap();
    expect(count_up(&db, -1, &path).await, "the checkpoint is older");
    fs::write(&path, latest).unwrap();
    scratch
        .run("UPDATE steadline_sinks SET batches = batches - 1")
        .await;
    scratch
        .run("UPDATE steadline_places SET batch = -batch")
        .await;
    expect(count_up(&db, -1, &path).await, "the database lacks batches");
    assert_eq!(scratch.ids().await, rows);

    scratch
        .run("UPDATE steadline_sinks SET batches = batches + 1")
        .await;
    count_up(&db, -1, &path).await.unwrap();
    assert_eq!(scratch.ids().await, texts(0..3_000));
}

pub(crate) async fn a_changed_scan_is_refused() {
    let tables = numbers(50) + "CREATE TABLE events (id BIGINT CHECK (id < 20))";
    let (scratch, folder) = (Scratch::new(&tables).await, tempdir().unwrap());
    let db = scratch.db();
    let copy = |limit: i64| {
        let scan = db
            .scan("SELECT id FROM numbers WHERE id < ?", ["id"])
            .bind(limit);
        let job = Pipeline::new(ids(scan)).to(events(db.table("events")).batch(10));
        job.checkpoint(folder.path().join("job")).run()
    };
    expect(copy(40).await, "events");
    expect(copy(41).await, "another database, query, parameter or key");
}

pub(crate) async fn rows_that_cannot_be_recognised_need_a_key() {
    let tables = format!("{EVENTS} CREATE TABLE keyed (id BIGINT UNIQUE)");
    let (scratch, folder) = (Scratch::new(&tables).await, tempdir().unwrap());
    let db = scratch.db();
    let run = |table| {
        let sink = db.table(table).insert_or_ignore(["id"], |id: &i64| [id]);
        let job = Pipeline::new(counting(-1)).take(5).to(sink);
        job.checkpoint(folder.path().join(table)).run()
    };
    expect(run("events").await, "would write its rows twice");
    run("keyed").await.unwrap();
    assert_eq!(
        scratch.rows("SELECT id FROM keyed ORDER BY id").await,
        texts(0..5)
    );
}
