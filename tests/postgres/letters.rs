//! A store's dead letters, and their replay.

use std::time::Duration;

use anyhow::anyhow;
use steadline::checkpoint::Checkpoint;
use steadline::{DeadLetter, Failure, Mark, Pipeline, transform};
use steadline_connectors::postgres::Store;

use crate::server::{EVENTS, Schema};
use crate::sink::events;
use crate::source::{ids, message, numbers};

async fn write(store: &Store, letters: Vec<DeadLetter<String>>) {
    Pipeline::iter(letters)
        .to(store.dead_letters())
        .run()
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_letter_is_kept_once_and_replayed_once_unless_any_copy_of_it_is_in_doubt() {
    let schema = Schema::new("").await;
    let store = schema.db().store("job");
    let letter = |item: &str| DeadLetter::new(item.to_owned(), Failure::new(anyhow!("bad")));
    let (plain, doubted) = (letter("a\0'"), letter("b"));
    let mut again = doubted.clone();
    again.verdict = steadline::Verdict::Unknown;
    write(&store, vec![plain.clone(), plain.clone(), doubted.clone()]).await;
    write(&store, vec![plain, again]).await;
    write(&store, vec![doubted]).await;
    write(&schema.db().store("other"), vec![letter("c")]).await;
    assert_eq!(schema.count("steadline_letters").await, 3);

    for (replay, items, left_out) in [
        (store.replay().at_least_once(), &["a\0'"][..], (1, 0)),
        (store.replay(), &["a\0'"], (1, 0)),
        (store.replay(), &[], (1, 1)),
        (store.replay().include_unknown(), &["b"], (0, 1)),
    ] {
        let sent = Pipeline::new(replay.source::<String>()).collect().await;
        assert_eq!(sent.unwrap(), items);
        assert_eq!(
            (replay.left_out().unknown, replay.left_out().replayed),
            left_out
        );
    }
    let source = || Pipeline::new(store.replay().source::<String>());
    let twice = source().merge(source()).collect().await.unwrap_err();
    assert!(message(&twice).contains("being replayed"));
}

/// Fails both parts of each third number. One part of 3 may have been written.
#[transform(on_item_failure = dead_letter)]
fn picky(part: &(i64, bool)) -> anyhow::Result<()> {
    match part {
        (3, true) => Ok(Err(anyhow!("lost")).unknown()?),
        (id, _) if id % 3 == 0 => Err(anyhow!("bad")),
        _ => Ok(()),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_replay_sends_the_original_of_many_letters_once() {
    let schema = Schema::new(&(numbers(300) + EVENTS)).await;
    let (db, store) = (schema.db(), schema.db().store("job"));
    let rows = Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"]))).keep_original();
    let parts = rows.map(|id| vec![(id, false), (id, true)]).flatten();
    let job = parts
        .then(picky().dead_letters(store.dead_letters()))
        .discard();
    job.checkpoint(store.clone()).run().await.unwrap();
    assert_eq!(schema.count("steadline_letters").await, 200);

    for _ in 0..2 {
        let job = Pipeline::new(store.replay().originals().source::<i64>())
            .to(events(db.table("events")));
        job.store(db.store("replay")).run().await.unwrap();
        assert_eq!(
            schema.ids().await,
            Vec::from_iter((0..300).step_by(3).filter(|&id| id != 3))
        );
    }
}

/// In a first run it fails two items and stalls at the last. In a later one it fails only one.
#[transform(on_item_failure = dead_letter)]
async fn moody(id: &i64, is_first: bool) -> anyhow::Result<()> {
    match (id, is_first) {
        (1, true) | (2, _) => Ok(Err(anyhow!("bad")).permanent()?),
        (9, true) => std::future::pending().await,
        _ => Ok(()),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_item_that_succeeds_after_a_resume_leaves_no_letter() {
    let (schema, folder) = (
        Schema::new(&numbers(20)).await,
        tempfile::tempdir().unwrap(),
    );
    let (db, store) = (schema.db(), schema.db().store("job"));
    let run = |is_first| {
        let checkpoint = Checkpoint::new(folder.path().join("job"));
        Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"])))
            .then(moody(is_first).dead_letters(store.dead_letters()))
            .discard()
            .checkpoint(checkpoint.every(Duration::from_secs(600)))
            .run()
    };
    let letters = async || {
        let replay = store.replay().at_least_once();
        Pipeline::new(replay.source::<i64>())
            .collect()
            .await
            .unwrap()
    };
    assert!(letters().await.is_empty());
    tokio::select! {
        ended = run(true) => panic!("{ended:?}"),
        () = async { while schema.count("steadline_letters").await < 2 {} } => {}
    }
    run(false).await.unwrap();
    assert_eq!(letters().await, [2]);
}
