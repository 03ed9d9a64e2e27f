//! What is repeated, and what is not.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use steadline::{Pipeline, Verdict};
use steadline_connectors::conformance::Fault;
use steadline_connectors::mysql::MySql;
use tokio::sync::Barrier;
use tokio::time::sleep;

use crate::conformance::{Step, proxy};
use crate::scratch::{Scratch, control};
use crate::shared::commit::{INSERT, append};
use crate::shared::{EVENTS, events, texts};

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_lost_reply_is_unknown_without_a_token_and_resolved_with_one() {
    for (step, landed, runs_needed) in [(Step::Commit, 1, 1), (Step::Execute, 0, 2)] {
        let scratch = Scratch::new(EVENTS).await;
        let proxy = proxy(step, (step, 0)).await;
        let db = MySql::new(&scratch.url_at(proxy.port())).unwrap();
        for (id, db) in [(1, db.clone()), (2, db.with_tokens())] {
            let runs = AtomicU32::new(0);
            let commit = db.commit(async |tx| {
                let run = runs.fetch_add(1, Ordering::SeqCst) + 1;
                if run == 1 {
                    proxy.set_fault(Some(Fault::LostReply));
                }
                tx.execute(INSERT, &[&id]).await?;
                Ok(run)
            });
            let expected = if id == 1 {
                Err(Verdict::Unknown)
            } else {
                Ok(runs_needed)
            };
            assert_eq!(commit.await.map_err(|it| it.verdict()), expected);
        }
        assert_eq!(scratch.ids().await, texts(2 - landed..3));
    }
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn only_an_answer_that_says_nothing_landed_is_repeated() {
    let scratch = Scratch::new(EVENTS).await;
    for (refusal, verdict, requests) in [
        ((Step::Execute, 1205), Verdict::Exhausted, 4),
        ((Step::Execute, 1290), Verdict::Exhausted, 4),
        ((Step::Execute, 1317), Verdict::Exhausted, 4),
        ((Step::Execute, 1064), Verdict::Permanent, 1),
        ((Step::Execute, 1467), Verdict::Fatal, 1),
        ((Step::Commit, 1213), Verdict::Exhausted, 4),
        ((Step::Commit, 1180), Verdict::Unknown, 1),
        ((Step::Commit, 1205), Verdict::Unknown, 1),
    ] {
        let proxy = proxy(Step::Begin, refusal).await;
        proxy.set_fault(Some(Fault::Refusal));
        let db = MySql::new(&scratch.url_at(proxy.port())).unwrap();
        let error = append(&db, 1).await.unwrap_err();
        assert_eq!(
            (error.verdict(), proxy.faults_met()),
            (verdict, requests),
            "{refusal:?}"
        );
        // A server that is read-only is left for whichever its name now leads to.
        assert!(refusal.1 != 1290 || proxy.connections() >= 4);
    }
    assert!(scratch.ids().await.is_empty());
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn the_loser_of_a_deadlock_is_run_again_whole() {
    let tables = format!(
        "{EVENTS} CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (0, 0), (1, 0)"
    );
    let scratch = Scratch::new(&tables).await;
    let (db, both, runs) = (scratch.db(), Barrier::new(2), AtomicU32::new(0));
    let transfer = async |id: i64| {
        let update = "UPDATE t SET n = n + 1 WHERE id = ?";
        let commit = db.commit(async |tx| {
            tx.execute(INSERT, &[&id]).await?;
            tx.execute(update, &[&id]).await?;
            if runs.fetch_add(1, Ordering::SeqCst) < 2 {
                both.wait().await;
            }
            Ok(tx.execute(update, &[&(1 - id)]).await?)
        });
        commit.await
    };
    tokio::try_join!(transfer(0), transfer(1)).unwrap();
    assert!(runs.into_inner() > 2);
    assert_eq!(scratch.ids().await, ["0", "1"]);
    assert_eq!(scratch.rows("SELECT n FROM t").await, ["2", "2"]);
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_wait_for_a_lock_that_runs_out_undoes_the_earlier_statements_too() {
    let scratch = Scratch::new("CREATE TABLE events (id BIGINT PRIMARY KEY)").await;
    let _holder = scratch.run("BEGIN; INSERT INTO events VALUES (2)").await;
    let (db, runs) = (scratch.db(), AtomicU32::new(0));
    let commit = db.commit(async |tx| {
        tx.execute("SET innodb_lock_wait_timeout = 1", &[]).await?;
        tx.execute(INSERT, &[&1]).await?;
        Ok(tx
            .execute(INSERT, &[&(2 + runs.fetch_add(1, Ordering::SeqCst))])
            .await?)
    });
    commit.await.unwrap();
    assert_eq!(scratch.ids().await, ["1", "3"]);
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn a_statement_that_commits_by_itself_is_unknown_even_if_it_fails() {
    let scratch = Scratch::new(EVENTS).await;
    let db = scratch.db();
    for (id, statement) in [
        (1, "CREATE TABLE more (id INT)"),
        (2, "CREATE TABLE more (id INT)"),
    ] {
        let commit = db.commit(async |tx| {
            tx.execute(INSERT, &[&id]).await?;
            Ok(tx.execute(statement, &[]).await?)
        });
        assert_eq!(commit.await.unwrap_err().verdict(), Verdict::Unknown);
    }
    assert_eq!(scratch.ids().await, ["1", "2"]);
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn the_server_ends_a_commit_whose_client_has_gone_silent() {
    let scratch = Scratch::new("CREATE TABLE events (id BIGINT PRIMARY KEY)").await;
    let builder = MySql::builder(&scratch.url()).idle_timeout(Duration::from_secs(1));
    let (db, is_silent) = (builder.build().unwrap(), Barrier::new(2));
    let silent = db.commit(async |tx| {
        _ = tx.execute(INSERT, &[&1]).await;
        is_silent.wait().await;
        std::future::pending::<Result<(), _>>().await
    });
    let next = async {
        is_silent.wait().await;
        append(&scratch.db(), 1).await
    };
    tokio::select! {
        ended = silent => panic!("{ended:?}"),
        next = next => assert_eq!(next.unwrap(), 1),
    }
}

#[tokio::test]
#[ignore = "needs MySQL"]
async fn every_row_is_written_once_through_a_crash_of_the_server() {
    let scratch = Scratch::alone(EVENTS).await;
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let sink = events(scratch.db().table("events"))
        .batch(20)
        .concurrency(4);
    let crash = async {
        (0..10_000).for_each(|id| sender.unbounded_send(id).unwrap());
        while scratch.ids().await.is_empty() {
            sleep(Duration::from_millis(2)).await;
        }
        control("stop").await;
        (10_000..11_000).for_each(|id| sender.unbounded_send(id).unwrap());
        control("start").await;
        sender.close_channel();
    };
    let (run, ()) = tokio::join!(Pipeline::stream(receiver).to(sink).run(), crash);
    run.unwrap();
    assert!(scratch.ids().await == texts(0..11_000));
}
