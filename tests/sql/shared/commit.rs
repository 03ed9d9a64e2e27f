//! Reads and commits.

use std::error::Error;

use futures::future::try_join_all;
use steadline::Verdict;

use super::{Db, EVENTS, expect, texts};
use crate::scratch::Scratch;

pub(crate) const INSERT: &str = "INSERT INTO events VALUES (?)";

pub(crate) async fn append(db: &Db, id: i64) -> Result<u64, steadline_connectors::Error> {
    db.commit(async |tx| Ok(tx.execute(INSERT, &[&id]).await?))
        .await
}

pub(crate) async fn a_commit_lands_and_a_failed_one_leaves_nothing() {
    let scratch = Scratch::new(EVENTS).await;
    for db in [scratch.db(), scratch.db().with_tokens()] {
        assert_eq!(append(&db, 1).await.unwrap(), 1);
        let failed = db.commit(async |tx| {
            tx.execute(INSERT, &[&2]).await?;
            Ok("two".parse::<i64>()?)
        });
        assert_eq!(failed.await.unwrap_err().verdict(), Verdict::Permanent);
    }
    let db = scratch.db();
    let sum = db.read(async |tx| {
        Ok(tx
            .query_one_scalar::<i64>("SELECT count(*) FROM events WHERE id = ?", &[&1])
            .await?)
    });
    assert_eq!(sum.await.unwrap(), 2);
    let several = db.read(async |tx| Ok(tx.query_one("SELECT id FROM events", &[]).await?));
    expect(several.await, "exactly one row");
    assert_eq!(scratch.ids().await, ["1", "1"]);
}

pub(crate) async fn an_ignored_error_commits_nothing() {
    let scratch = Scratch::new("CREATE TABLE events (id BIGINT PRIMARY KEY)").await;
    let db = scratch.db();
    let ignored = db.commit(async |tx| {
        for id in [1, 1, 2] {
            _ = tx.execute(INSERT, &[&id]).await;
        }
        Ok(())
    });
    expect(ignored.await, "its error was ignored");
    append(&db, 3).await.unwrap();
    assert_eq!(scratch.ids().await, ["3"]);
}

pub(crate) async fn a_read_cannot_write() {
    let scratch = Scratch::new(EVENTS).await;
    let db = scratch.db();
    let error = db
        .read(async |tx| Ok(tx.execute(INSERT, &[&1]).await?))
        .await
        .unwrap_err();
    assert_eq!((error.verdict(), error.attempts()), (Verdict::Permanent, 1));
    append(&db, 2).await.unwrap();
    assert_eq!(scratch.ids().await, ["2"]);
}

pub(crate) async fn work_that_ends_its_transaction_is_unknown() {
    let scratch = Scratch::new(EVENTS).await;
    for db in [scratch.db(), scratch.db().with_tokens()] {
        let ended = db.commit(async |tx| {
            tx.execute(INSERT, &[&1]).await?;
            _ = tx.execute("COMMIT", &[]).await;
            Ok(tx.execute(INSERT, &[&2]).await?)
        });
        assert_eq!(ended.await.unwrap_err().verdict(), Verdict::Unknown);
    }
    assert_eq!(scratch.ids().await, ["1", "1"]);
}

pub(crate) async fn concurrent_commits_each_land_once() {
    let scratch = Scratch::new(EVENTS).await;
    let db = scratch.db().with_tokens();
    try_join_all((0..40).map(|id| append(&db, id)))
        .await
        .unwrap();
    assert_eq!(scratch.ids().await, texts(0..40));
    assert!(
        scratch
            .rows("SELECT number FROM steadline_tokens")
            .await
            .len()
            <= 16
    );
}

pub(crate) async fn errors_quote_no_value() {
    let table = "CREATE TABLE users (name VARCHAR(9) UNIQUE); INSERT INTO users VALUES ('secret')";
    let scratch = Scratch::new(table).await;
    let db = scratch.db();
    for statement in [
        "INSERT INTO users VALUES ('secret')",
        "INSERT INTO users VALUES 'secret'",
        "SELECT name FROM users",
    ] {
        let failed = db.commit(async |tx| Ok(tx.query_one_scalar::<i64>(statement, &[]).await?));
        let error = failed.await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Permanent);
        assert_eq!(error.code().is_some(), statement.starts_with("INSERT"));
        for cause in std::iter::successors(Some(&error as &dyn Error), |&it| it.source()) {
            assert!(
                !format!("{cause} {cause:?}").contains("secret"),
                "{cause:?}"
            );
        }
    }
}

pub(crate) async fn old_tokens_are_deleted_and_a_later_format_is_refused() {
    let scratch = Scratch::new(EVENTS).await;
    let idle = scratch.db().with_tokens();
    append(&idle, 1).await.unwrap();
    scratch
        .run("UPDATE steadline_tokens SET used_at = used_at - 3 * 86400, number = 1")
        .await;
    append(&scratch.db().with_tokens(), 2).await.unwrap();
    assert_eq!(
        scratch.rows("SELECT number FROM steadline_tokens").await,
        ["1"]
    );
    // A writer whose row has gone must not take that for a commit that landed.
    append(&idle, 3).await.unwrap();

    scratch
        .run("ALTER TABLE steadline_tokens RENAME COLUMN format_1 TO format_2")
        .await;
    expect(append(&scratch.db().with_tokens(), 4).await, "format");
    assert_eq!(scratch.ids().await, texts(1..4));
}
