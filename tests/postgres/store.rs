//! A job's checkpoint and journal in the database.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::store::Change::{Begin, Doubt, Finish, Read, Remove, Settle};
use steadline::store::Entry::{Done, InDoubt, Running};
use steadline::store::{Change, Connection, Entry, Store};
use steadline::{DeadLetter, Key, Pipeline, transform};
use steadline_connectors::postgres::{Error, OpenStore, Postgres, Resilience};
use tokio::sync::Notify;

use crate::commit::append;
use crate::payments::{Bank, PAYMENTS, Payer, Receipt, charge};
use crate::proxy::{Fault, Proxy, Step};
use crate::server::{self, EVENTS, Schema, impatient, port};
use crate::sink::events;
use crate::source::{ids, numbers};

fn keys<const N: usize>() -> [Key; N] {
    [(); N].map(|()| DeadLetter::new((), std::fmt::Error).id)
}

async fn shared(db: &Postgres) -> OpenStore {
    db.store("job").open(false).await.unwrap().unwrap()
}

async fn one(store: &mut OpenStore, key: Key, change: Change) -> Option<Entry> {
    store.apply(vec![(key, change)]).await.unwrap().remove(0)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn fifty_kills_double_no_charge() {
    if let Some((payer, url)) = Payer::of_this_process() {
        let db = Postgres::new(&url).unwrap();
        let (store, receipts) = (db.store("payments"), db.table("receipts"));
        let job = Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"])))
            .then(charge(payer).dead_letters(store.dead_letters()))
            .to(receipts.insert(["id", "number"], |it: &Receipt| [&it.id, &it.number]));
        job.checkpoint(store).run().await.unwrap();
        return;
    }
    let schema =
        Schema::new(&(numbers(PAYMENTS) + "CREATE TABLE receipts (id bigint, number bigint)"))
            .await;
    let bank = Bank::open("store::fifty_kills_double_no_charge", schema.url(port())).await;
    let [mut last] = bank.kill_often().await;
    assert!(last.wait().await.unwrap().success());

    let rows = schema
        .client()
        .await
        .query("TABLE receipts", &[])
        .await
        .unwrap();
    let letters = schema.column("SELECT letter FROM steadline_letters").await;
    bank.audit(
        rows.iter().map(|it| (it.get(0), it.get(1))).collect(),
        letters,
    );
    assert!(schema.count("steadline_journal").await <= 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn copies_see_each_others_entries_and_a_dead_copys_are_in_doubt() {
    let schema = Schema::new("").await;
    let (db, [running, done, doubted, removed, absent]) = (schema.db(), keys());
    let (mut first, mut second) = (shared(&db).await, shared(&db).await);
    let all = |change: Change| {
        [running, done, doubted, removed]
            .map(|it| (it, change.clone()))
            .to_vec()
    };
    assert_eq!(
        first.apply(all(Begin)).await.unwrap(),
        [None, None, None, None]
    );
    assert_eq!(one(&mut first, running, Begin).await, Some(Running));
    let ends = vec![
        (done, Finish(vec![0, 7])),
        (doubted, Doubt),
        (removed, Remove),
    ];
    first.apply(ends).await.unwrap();

    let found = second.apply(all(Begin)).await.unwrap();
    assert_eq!(
        found,
        [Some(Running), Some(Done(vec![0, 7])), Some(InDoubt), None]
    );
    assert_eq!(one(&mut second, absent, Read).await, None);
    assert_eq!(second.copies().await.unwrap(), 2);
    assert_eq!(first.add(absent, 5).await.unwrap(), 5);
    assert_eq!(second.add(absent, -2).await.unwrap(), 3);
    let mut other = db.store("other").open(true).await.unwrap().unwrap();
    assert_eq!(one(&mut other, done, Read).await, None);

    drop((first, other));
    schema.until_sessions(1, "true").await;
    assert_eq!(one(&mut second, running, Begin).await, Some(InDoubt));
    assert_eq!(second.copies().await.unwrap(), 1);
    second.clear().await.unwrap();
    assert_eq!(one(&mut second, done, Read).await, None);
    assert_eq!(second.add(absent, 0).await.unwrap(), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn of_copies_that_begin_a_write_at_once_exactly_one_may_make_it() {
    let schema = Schema::new("").await;
    let db = schema.db();
    let mut copies = futures::future::join_all((0..3).map(|_| shared(&db))).await;
    for _ in 0..50 {
        let group = keys::<20>().map(|it| (it, Begin));
        let found =
            futures::future::join_all(copies.iter_mut().map(|it| it.apply(group.to_vec()))).await;
        for place in 0..group.len() {
            let each = Vec::from_iter(found.iter().map(|it| &it.as_ref().unwrap()[place]));
            assert_eq!(
                each.into_iter().flatten().collect::<Vec<_>>(),
                [&Running; 2]
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_entry_is_trimmed_only_once_it_has_been_settled_for_long_enough() {
    let schema = Schema::new("").await;
    let (db, [settled, open]) = (schema.db(), keys());
    let mut patient = shared(&db).await;
    patient
        .apply(vec![(settled, Finish(vec![])), (open, Finish(vec![]))])
        .await
        .unwrap();
    one(&mut patient, settled, Settle).await;
    patient.trim().await.unwrap();
    assert_eq!(schema.count("steadline_journal").await, 2);

    let mut hasty = db
        .store("job")
        .keep(Duration::ZERO)
        .open(false)
        .await
        .unwrap()
        .unwrap();
    hasty.trim().await.unwrap();
    assert_eq!(one(&mut hasty, settled, Read).await, None);
    assert_eq!(one(&mut hasty, open, Read).await, Some(Done(vec![])));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_change_whose_reply_is_lost_takes_effect_once() {
    let late = Fault::Late(Duration::from_millis(300));
    for fault in [
        Fault::DropBefore,
        Fault::DropAfter,
        late,
        Fault::Stall,
        Fault::Terminate,
    ] {
        let (schema, next) = (Schema::new("").await, Arc::new(Mutex::new(None)));
        let armed = next.clone();
        let proxy =
            Proxy::new(move |step| armed.lock().unwrap().take_if(|_| step == Step::Execute)).await;
        let resilience = Resilience::default();
        let resilience = resilience.opens(|it| it.timeout(Duration::from_secs(2)));
        let db = impatient(&schema.url(proxy.port))
            .resilience(resilience)
            .build()
            .unwrap();
        let (mut store, [key]) = (db.store("job").open(true).await.unwrap().unwrap(), keys());

        *next.lock().unwrap() = Some(fault);
        assert_eq!(one(&mut store, key, Begin).await, None, "{fault:?}");
        assert_eq!(one(&mut store, key, Begin).await, Some(Running));
        *next.lock().unwrap() = Some(fault);
        assert_eq!(store.add(key, 5).await.unwrap(), 5);
        assert_eq!(proxy.faults(), [fault; 2]);
        assert!(
            schema
                .db()
                .store("job")
                .open(false)
                .await
                .unwrap()
                .is_none()
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_waits_for_a_lock_that_its_lost_session_is_slow_to_let_go() {
    let schema = Schema::new("").await;
    let mut store = schema.db().store("job").open(true).await.unwrap().unwrap();
    let name = &schema.name;
    let end = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{name}'"
    );
    schema.run(&end).await;
    let lingering = schema.client().await;
    let lock = "SELECT pg_advisory_lock(tableoid::int, id) FROM steadline_stores";
    lingering.batch_execute(lock).await.unwrap();

    let let_go = async {
        schema.until_sessions(1, "wait_event = 'advisory'").await;
        drop(lingering);
    };
    let (saved, ()) = tokio::join!(store.save(b"kept".to_vec()), let_go);
    saved.unwrap();
    assert_eq!(store.load().await.unwrap().unwrap(), b"kept");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_outlasts_a_crash_of_the_server_unless_another_has_had_its_store() {
    let schema = Schema::alone("").await;
    let db = schema.db();
    let mut store = db.store("job").open(true).await.unwrap().unwrap();
    store.save(b"first".to_vec()).await.unwrap();
    server::crash().await;
    let (loaded, ()) = tokio::join!(store.load(), server::start());
    assert_eq!(loaded.unwrap().unwrap(), b"first");

    server::crash().await;
    server::start().await;
    let mut other = db.store("job").open(true).await.unwrap().unwrap();
    other.save(b"second".to_vec()).await.unwrap();
    drop(other);
    schema.until_sessions(0, "true").await;
    let refusal = store.save(b"stale".to_vec()).await.unwrap_err();
    assert!(
        refusal.to_string().contains("another run has used"),
        "{refusal}"
    );
    let saved = schema
        .column::<Vec<u8>>("SELECT checkpoint FROM steadline_stores")
        .await;
    assert_eq!(saved, [b"second"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_job_needs_no_disk_runs_alone_and_starts_afresh_once_its_store_is_deleted() {
    let schema = Schema::new(&(numbers(100) + EVENTS)).await;
    let db = schema.db();
    let run = || {
        let job = Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"])));
        job.to(events(db.table("events")))
            .checkpoint(db.store("job"))
            .run()
    };
    let copy = shared(&db).await;
    assert!(run().await.unwrap_err().to_string().contains("in use"));
    assert!(
        db.store("job")
            .delete()
            .await
            .unwrap_err()
            .to_string()
            .contains("in use")
    );
    drop(copy);

    assert!(!run().await.unwrap().already_finished());
    assert!(run().await.unwrap().already_finished());
    assert_eq!(schema.count("events").await, 100);
    db.store("job").delete().await.unwrap();
    run().await.unwrap();
    assert_eq!(schema.count("events").await, 200);
}

/// It never returns from its first commit of 3, as if the process had been killed there.
#[transform(on_item_failure = dead_letter)]
async fn book(id: &i64, db: &Postgres, is_killed: &Notify, hangs: bool) -> Result<(), Error> {
    append(db, *id).await?;
    if *id == 3 && hangs {
        is_killed.notify_one();
        std::future::pending().await
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_with_a_token_is_not_made_again_by_the_next_run() {
    let schema = Schema::new(&(numbers(6) + EVENTS)).await;
    let (db, is_killed) = (schema.db(), Arc::new(Notify::new()));
    let run = |hangs| {
        let book = book(db.with_tokens(), is_killed.clone(), hangs);
        let rows = Pipeline::new(ids(db.scan("SELECT id FROM numbers", ["id"])));
        let job = rows
            .then(book.dead_letters(db.store("job").dead_letters()))
            .discard();
        job.checkpoint(db.store("job")).run()
    };
    tokio::select! {
        ended = run(true) => panic!("{ended:?}"),
        () = is_killed.notified() => {}
    }
    run(false).await.unwrap();
    assert_eq!(schema.ids().await, Vec::from_iter(0..6));
    assert_eq!(
        schema
            .count("steadline_letters WHERE verdict = 'unknown'")
            .await,
        1
    );
}
