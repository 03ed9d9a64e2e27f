//! One read or commit, and one thing that goes wrong with it.

use std::io;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use steadline::{Verdict, transform};
use steadline_connectors::postgres::{Error, IsolationLevel, Postgres, Resilience};
use tokio::sync::Barrier;

use crate::proxy::{Fault, Proxy, Step};
use crate::server::{EVENTS, Schema, home, impatient, port};

const LATE: Fault = Fault::Late(Duration::from_millis(400));

/// Each fault at `COMMIT`, and whether that commit lands.
const AT_COMMIT: [(Fault, bool); 4] = [
    (Fault::DropBefore, false),
    (Fault::DropAfter, true),
    (LATE, true),
    (Fault::Stall, false),
];

/// Gives the number of the run that was committed.
pub(crate) async fn append(db: &Postgres, id: i64) -> Result<i64, Error> {
    let runs = AtomicI64::new(0);
    db.commit(async |tx| {
        tx.execute("INSERT INTO events VALUES ($1)", &[&id]).await?;
        Ok(runs.fetch_add(1, Relaxed) + 1)
    })
    .await
}

async fn run(db: &Postgres, statements: &str) -> Result<(), Error> {
    db.commit(async |tx| Ok(tx.batch_execute(statements).await?))
        .await
}

fn outcome<T: std::fmt::Debug>(result: Result<T, Error>) -> (Verdict, u32) {
    let error = result.unwrap_err();
    (error.verdict(), error.attempts())
}

fn raise(code: &str) -> String {
    format!("INSERT INTO events VALUES (1); DO $$ BEGIN RAISE SQLSTATE '{code}'; END $$")
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_with_no_answer_is_unknown_and_not_repeated() {
    for (fault, lands) in AT_COMMIT {
        let schema = Schema::new(EVENTS).await;
        let proxy = Proxy::scripted([(Step::Commit, fault)]).await;
        let db = impatient(&schema.url(proxy.port)).build().unwrap();
        assert_eq!(
            outcome(append(&db, 1).await),
            (Verdict::Unknown, 1),
            "{fault:?}"
        );
        if fault == Fault::Stall {
            drop(proxy);
        }
        schema.until_quiet().await;
        assert_eq!(schema.count("events").await, i64::from(lands), "{fault:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_finds_out_and_gives_the_result_that_was_committed() {
    for level in [IsolationLevel::ReadCommitted, IsolationLevel::Serializable] {
        for (fault, lands) in AT_COMMIT {
            let schema = Schema::new(EVENTS).await;
            let proxy = Proxy::scripted([(Step::Commit, fault)]).await;
            let db = impatient(&schema.url(proxy.port)).build().unwrap();
            let run = append(&db.with_isolation(level).with_tokens(), 1)
                .await
                .unwrap();
            assert_eq!(run, if lands { 1 } else { 2 }, "{fault:?}");
            schema.until_quiet().await;
            assert_eq!(schema.ids().await, [1], "{fault:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_outlives_a_crash() {
    for (fault, committed_run) in [(Fault::CrashBefore, 2), (Fault::CrashAfter, 1)] {
        let schema = Schema::alone(EVENTS).await;
        let proxy = Proxy::scripted([(Step::Commit, fault)]).await;
        let resilience = Resilience::default().writes(|it| it.retry_for(Duration::from_secs(60)));
        let db = Postgres::builder(&schema.url(proxy.port)).resilience(resilience);
        let run = append(&db.build().unwrap().with_tokens(), 1).await.unwrap();
        assert_eq!((run, schema.ids().await), (committed_run, vec![1]));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_that_cannot_be_checked_leaves_the_commit_unknown() {
    let schema = Schema::new(EVENTS).await;
    let drop_at = |step| (step, Fault::DropBefore);
    let mut faults = vec![(Step::Commit, Fault::DropAfter)];
    faults.extend([drop_at(Step::Connect); 3]);
    // Here the last attempt shows that the first did not land.
    faults.extend([Step::Commit, Step::Connect, Step::Connect].map(drop_at));
    let (token, work) = (
        (Step::Execute, None),
        (Step::Execute, Some(Fault::DropBefore)),
    );
    let faults = faults.into_iter().map(|(step, fault)| (step, Some(fault)));
    let proxy = Proxy::scripted(faults.chain([token, work])).await;
    let db = Postgres::new(&schema.url(proxy.port))
        .unwrap()
        .with_tokens();
    assert_eq!(outcome(append(&db, 1).await), (Verdict::Unknown, 4));
    assert_eq!(outcome(append(&db, 2).await), (Verdict::Exhausted, 4));
    assert_eq!(schema.ids().await, [1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_that_follows_a_failed_begin_is_not_taken_for_a_commit() {
    let schema = Schema::new(EVENTS).await;
    let proxy = Proxy::scripted([(Step::Begin, Fault::Refuse)]).await;
    let db = Postgres::new(&schema.url(proxy.port)).unwrap();
    assert_eq!(append(&db.with_tokens(), 1).await.unwrap(), 1);
    assert_eq!(
        (schema.ids().await, proxy.faults()),
        (vec![1], vec![Fault::Refuse])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn work_is_not_committed_without_its_token() {
    let schema = Schema::new(EVENTS).await;
    let db = schema.db().with_tokens();
    append(&db, 1).await.unwrap();
    schema
        .run("ALTER TABLE steadline_tokens ADD CHECK (number < 2)")
        .await;
    let error = append(&db, 2).await.unwrap_err();
    assert_eq!(error.sqlstate(), Some("23514"));
    assert_eq!(schema.ids().await, [1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_token_table_stays_small_and_states_its_format() {
    let schema = Schema::new(EVENTS).await;
    let db = schema.db().with_tokens();
    for id in 0..50 {
        append(&db, id).await.unwrap();
    }
    assert_eq!(schema.count("steadline_tokens").await, 1);

    schema
        .run("UPDATE steadline_tokens SET used_at = now() - interval '3 days'")
        .await;
    append(&schema.db().with_tokens(), 50).await.unwrap();
    assert_eq!(schema.count("steadline_tokens").await, 1);
    append(&db, 51).await.unwrap();

    schema
        .run("COMMENT ON TABLE steadline_tokens IS 'steadline format 2'")
        .await;
    let error = append(&schema.db().with_tokens(), 52).await.unwrap_err();
    assert!(error.to_string().contains("format"));
    assert_eq!(schema.ids().await, Vec::from_iter(0..52));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn clients_may_race_to_create_the_token_table() {
    let schema = Schema::new(EVENTS).await;
    let pools = [(); 12].map(|()| schema.db().with_tokens());
    let appends = pools.iter().zip(0..).map(|(db, id)| append(db, id));
    futures::future::try_join_all(appends).await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..12));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_servers_code_decides_what_is_repeated() {
    let schema = Schema::new(EVENTS).await;
    let db = schema.db();
    let repeated =
        "40000 40001 40P01 53000 53100 53200 53300 53400 25006 55006 55P03 57P03 58000 58030";
    let cases = [
        (repeated, (Verdict::Exhausted, 4)),
        (
            "08006 08007 40003 57014 57P01 57P02 57P05",
            (Verdict::Unknown, 1),
        ),
        ("22012 23505 42601", (Verdict::Permanent, 1)),
        ("2200H 28000 54000 55000", (Verdict::Fatal, 1)),
    ];
    for (codes, expected) in cases {
        let each = codes.split(' ').map(async |code| {
            let result = run(&db, &raise(code)).await;
            assert_eq!(result.as_ref().unwrap_err().sqlstate(), Some(code));
            assert_eq!(outcome(result), expected, "{code}");
        });
        futures::future::join_all(each).await;
    }
    assert_eq!(schema.count("events").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rule_can_add_a_retry_but_not_after_a_lost_reply() {
    let schema = Schema::new(EVENTS).await;
    let proxy = Proxy::scripted([(Step::Commit, Fault::DropAfter)]).await;
    let resilience =
        Resilience::default().writes(|it| it.extend(|_: &Error| Some(Verdict::Refused)));
    let db = Postgres::builder(&schema.url(proxy.port)).resilience(resilience);
    let db = db.build().unwrap();
    assert_eq!(
        outcome(run(&db, &raise("23505")).await),
        (Verdict::Exhausted, 4)
    );
    assert_eq!(outcome(append(&db, 1).await), (Verdict::Unknown, 1));
    assert_eq!(schema.ids().await, [1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_real_deadlock_and_a_real_serialization_failure_are_repeated() {
    let (one, two) = (
        "UPDATE pair SET n = n + 1 WHERE id = 1",
        "UPDATE pair SET n = n + 1 WHERE id = 2",
    );
    let read = "SELECT sum(n) FROM pair";
    for (level, steps, total) in [
        (IsolationLevel::ReadCommitted, [[one, two], [two, one]], 4),
        (IsolationLevel::Serializable, [[read, one], [read, two]], 2),
    ] {
        let pair = "CREATE TABLE pair (id int, n int); INSERT INTO pair VALUES (1, 0), (2, 0)";
        let schema = Schema::new(pair).await;
        let db = schema.db().with_isolation(level);
        let (runs, halfway) = (AtomicI64::new(0), Barrier::new(2));
        let both = steps.map(async |[first, second]| {
            let commit = db.commit(async |tx| {
                tx.batch_execute(first).await?;
                if runs.fetch_add(1, Relaxed) < 2 {
                    halfway.wait().await;
                }
                Ok(tx.batch_execute(second).await?)
            });
            commit.await
        });
        futures::future::try_join_all(both).await.unwrap();
        assert!(runs.into_inner() >= 3);
        assert_eq!(schema.column::<i64>(read).await, [total]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_would_silently_roll_back_is_an_error() {
    let schema = Schema::new(EVENTS).await;
    let db = Postgres::builder(&schema.url(port()))
        .connections(1)
        .build()
        .unwrap();
    for db in [db.with_tokens(), db.clone()] {
        let swallowing = db.commit(async |tx| {
            tx.batch_execute("INSERT INTO events VALUES (1)").await?;
            let _ = tx.batch_execute("SELECT 1 / 0").await;
            Ok(())
        });
        let error = swallowing.await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Permanent);
        assert!(error.to_string().contains("rolled back"));

        let failed_copy = db.commit(async |tx| {
            tx.batch_execute("INSERT INTO events VALUES (1)").await?;
            let _ = tx.copy_in::<_, &[u8]>("COPY missing FROM STDIN").await;
            Ok(())
        });
        failed_copy.await.unwrap_err();
        let ended = run(&db, "INSERT INTO events VALUES (1); ROLLBACK").await;
        assert_eq!(outcome(ended), (Verdict::Unknown, 1));
    }
    append(&db, 2).await.unwrap();
    assert_eq!(schema.ids().await, [2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_constraint_that_fails_at_commit_is_permanent() {
    let schema =
        Schema::new("CREATE TABLE events (id bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)").await;
    for db in [schema.db(), schema.db().with_tokens()] {
        let twice = run(&db, "INSERT INTO events VALUES (1), (1)").await;
        assert_eq!(outcome(twice), (Verdict::Permanent, 1));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_works_own_failure_rolls_back_and_is_judged() {
    let schema = Schema::new(EVENTS).await;
    let (db, insert) = (schema.db(), "INSERT INTO events VALUES (1) RETURNING id");
    let misread =
        db.commit(async |tx| Ok(tx.query_one(insert, &[]).await?.try_get::<_, String>(0)?));
    assert_eq!(outcome(misread.await), (Verdict::Exhausted, 4));

    for (kind, expected) in [
        (io::ErrorKind::TimedOut, (Verdict::Exhausted, 4)),
        (io::ErrorKind::InvalidData, (Verdict::Permanent, 1)),
    ] {
        let failing = db.commit::<(), _>(async |tx| {
            tx.batch_execute(insert).await?;
            Err(io::Error::from(kind).into())
        });
        let error = failing.await.unwrap_err();
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), kind);
        assert_eq!((error.verdict(), error.attempts()), expected);
    }
    assert_eq!(schema.count("events").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_failure_before_the_work_is_sent_is_repeated() {
    let schema = Schema::new(EVENTS).await;
    let faults = [
        (Step::Connect, Fault::Stall),
        (Step::Begin, Fault::Stall),
        (Step::Begin, Fault::DropAfter),
    ];
    let proxy = Proxy::scripted(faults).await;
    let db = Postgres::builder(&schema.url(proxy.port)).connections(1);
    let db = db.connect_timeout(Duration::from_secs(1)).build().unwrap();
    assert_eq!(append(&db, 1).await.unwrap(), 1);
    assert_eq!(
        (schema.ids().await, proxy.count(Step::Connect)),
        (vec![1], 4)
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_that_timed_out_is_not_used_again() {
    let schema = Schema::new(EVENTS).await;
    let proxy = Proxy::scripted([(Step::Begin, Fault::Stall)]).await;
    let db = impatient(&schema.url(proxy.port))
        .connections(1)
        .build()
        .unwrap();
    let stalled = append(&db, 1).await.unwrap_err().to_string();
    assert!(stalled.contains("timed out"), "{stalled}");
    append(&db, 2).await.unwrap();

    let slow = run(&db, "INSERT INTO events VALUES (3); SELECT pg_sleep(600)").await;
    assert_eq!(outcome(slow), (Verdict::Unknown, 1));
    schema.until_quiet().await;
    append(&db, 4).await.unwrap();
    append(&db, 5).await.unwrap();
    assert_eq!(
        (schema.ids().await, proxy.count(Step::Connect)),
        (vec![2, 4, 5], 3)
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_read_outlives_lost_connections_and_cannot_write() {
    let schema = Schema::new(EVENTS).await;
    let faults = [Fault::DropAfter, Fault::Terminate, Fault::DropBefore];
    let proxy = Proxy::scripted(faults.map(|fault| (Step::Execute, fault))).await;
    let db = Postgres::new(&schema.url(proxy.port)).unwrap();
    let ask = async |query: &str| {
        db.read(async |tx| Ok(tx.query_one_scalar::<i64, _>(query, &[]).await?))
            .await
    };
    assert_eq!(ask("SELECT count(*) FROM events").await.unwrap(), 0);
    assert_eq!(proxy.faults(), faults);
    let write = ask("INSERT INTO events VALUES (1) RETURNING id").await;
    assert_eq!(outcome(write), (Verdict::Permanent, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cached_statement_lasts_until_its_table_is_altered() {
    let schema = Schema::new(EVENTS).await;
    // With TLS, which is part of how a connection finds out that it has no pooler.
    let authority = std::fs::read(home().join("ca.crt")).unwrap();
    let url = format!("{} host=localhost sslmode=require", schema.url(port()));
    let db = Postgres::builder(&url).root_certificates(authority);
    let db = db.connections(1).build().unwrap();
    let ask = async || {
        let read = db.read(async |tx| {
            let statement = tx.prepare_cached("TABLE events").await?;
            tx.execute(&statement, &[]).await?;
            Ok(format!("{statement:?}"))
        });
        read.await.unwrap()
    };
    assert_eq!(ask().await, ask().await);
    schema.run("ALTER TABLE events ADD note text").await;
    assert!(ask().await.contains("note"));
}

#[transform(item_retry = 5)]
async fn append_then_fail(id: &i64, db: &Postgres) -> io::Result<()> {
    append(db, *id).await?;
    Err(io::ErrorKind::TimedOut.into())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn item_retry_does_not_repeat_a_commit() {
    let schema = Schema::new(EVENTS).await;
    for (db, id) in [(schema.db(), 1), (schema.db().with_tokens(), 2)] {
        let error = append_then_fail(db).call(id).await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Unknown);
    }
    assert_eq!(schema.ids().await, [1, 2]);
}
