//! Servers that are read-only, dead or starting, and connections that have gone stale.

use std::time::Duration;

use futures::future::try_join_all;
use steadline::{OnItemFailure, Pipeline};
use steadline_connectors::postgres::{Postgres, Resilience};
use tokio::time::sleep;

use crate::commit::append;
use crate::proxy::{Fault, Proxy, Step};
use crate::server::{self, EVENTS, Schema, control, port};
use crate::sink::{events, load};
use crate::source::{ids, message};

fn with_ports(schema: &Schema, ports: [u16; 2], settings: &str) -> Postgres {
    let [first, second] = ports;
    let url = schema.url(0).replace(
        "host=127.0.0.1 port=0",
        &format!("host=127.0.0.1,127.0.0.1 port={first},{second}"),
    );
    Postgres::new(&format!("{url} {settings}")).unwrap()
}

async fn ask(db: &Postgres, number: &str) -> i32 {
    let query = format!("SELECT ({number})::int");
    let read = db.read(async |tx| Ok(tx.query_one_scalar(&query, &[]).await?));
    read.await.unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_sink_follows_a_failover_to_a_standby() {
    let schema = Schema::alone(EVENTS).await;
    control("standby", &["start"]).await;
    let (primary, standby) = (port(), port() + 1);
    let on_standby = Postgres::new(&schema.url(standby)).unwrap();
    let db = with_ports(&schema, [primary, standby], "");

    let (items, input) = futures::channel::mpsc::unbounded();
    let sink = events(db.table("events")).on_item_failure(OnItemFailure::Skip);
    let job = Pipeline::stream(input).to(sink).run();
    let fail_over = async {
        (0..500).for_each(|id| items.unbounded_send(id).unwrap());
        while ask(&on_standby, "SELECT count(*) FROM events").await < 500 {}
        server::crash().await;
        (500..1000).for_each(|id| items.unbounded_send(id).unwrap());
        items.close_channel();
        sleep(Duration::from_secs(1)).await;
        control("standby", &["promote"]).await;
    };
    let (ended, ()) = tokio::join!(job, fail_over);
    let counts = "SELECT count(*) * 10000 + count(DISTINCT id) FROM events";
    let counts = ask(&on_standby, counts).await;
    control("standby", &["stop", "--mode", "immediate"]).await;
    server::start().await;
    ended.unwrap();
    assert_eq!(counts, 1000_1000);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_host_of_the_kind_that_is_asked_for_is_found() {
    let schema = Schema::alone(EVENTS).await;
    control("standby", &["start"]).await;
    let (primary, standby) = (port(), port() + 1);
    // With no preference, a write that meets the standby moves on.
    let appended = append(&with_ports(&schema, [standby, primary], ""), 1).await;
    let mut reached = Vec::new();
    let cases = [
        ("primary", [standby, primary], primary),
        ("read-write", [standby, primary], primary),
        ("standby", [primary, standby], standby),
        ("read-only", [primary, standby], standby),
        ("prefer-standby", [primary, standby], standby),
        ("prefer-standby", [primary, primary], primary),
    ];
    for (kind, ports, _) in cases.iter().filter(|_| appended.is_ok()) {
        let db = with_ports(&schema, *ports, &format!("target_session_attrs={kind}"));
        reached.push(ask(&db, "inet_server_port()").await as u16);
    }
    control("standby", &["stop", "--mode", "immediate"]).await;
    appended.unwrap();
    assert_eq!(reached, cases.map(|(.., port)| port));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_scan_of_only_new_rows_refuses_a_standby() {
    let (schema, folder) = (Schema::alone(EVENTS).await, tempfile::tempdir().unwrap());
    control("standby", &["start"]).await;
    let standby = Postgres::new(&schema.url(port() + 1)).unwrap();
    let scan = standby.scan("TABLE events", ["id"]).only_new();
    let job = Pipeline::new(ids(scan)).to(events(schema.db().table("events")));
    let ended = job.checkpoint(folder.path().join("job")).run().await;
    control("standby", &["stop", "--mode", "immediate"]).await;
    assert!(message(&ended.unwrap_err()).contains("needs the primary"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_were_opened_read_only_are_not_kept() {
    let schema = Schema::new(EVENTS).await;
    let role = &schema.name;
    let create = format!(
        "CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{}';
        ALTER ROLE {role} SET default_transaction_read_only = on",
        server::password()
    );
    schema.run(&create).await;
    let db = Postgres::new(&format!(
        "{} dbname=postgres user={role}",
        schema.url(port())
    ))
    .unwrap();
    fill_pool(&db).await;
    schema.run(&format!("ALTER ROLE {role} RESET ALL")).await;
    append(&db, 1).await.unwrap();
    assert_eq!(schema.ids().await, [1]);
}

async fn fill_pool(db: &Postgres) {
    let all_open = tokio::sync::Barrier::new(8);
    let reads = [(); 8].map(|()| db.read(async |_| Ok(all_open.wait().await)));
    try_join_all(reads).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_a_nat_has_reset_use_up_no_retries() {
    let schema = Schema::new(EVENTS).await;
    let proxy = Proxy::new(|_| None).await;
    let once = Resilience::default().writes(|it| it.retries(0));
    let db = Postgres::builder(&schema.url(proxy.port)).resilience(once);
    let db = db.build().unwrap();
    for (db, id) in [(db.clone(), 1), (db.with_tokens(), 2)] {
        fill_pool(&db).await;
        sleep(Duration::from_millis(1100)).await;
        proxy.forget_connections();
        append(&db, id).await.unwrap();
    }
    assert_eq!(schema.ids().await, [1, 2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_first_host_that_never_answers_is_passed_over() {
    let schema = Schema::new(EVENTS).await;
    let dead = Proxy::new(|step| (step == Step::Connect).then_some(Fault::Stall)).await;
    let db = with_ports(&schema, [dead.port, port()], "connect_timeout=2");
    let appended = tokio::time::timeout(Duration::from_secs(9), append(&db, 1));
    appended.await.unwrap().unwrap();
    fill_pool(&db).await;
    assert_eq!(dead.count(Step::Connect), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_sink_waits_for_a_database_that_is_still_starting() {
    let schema = Schema::alone(EVENTS).await;
    server::crash().await;
    let sink = events(schema.db().table("events")).node_retry(10);
    let start = async {
        sleep(Duration::from_secs(2)).await;
        server::start().await;
    };
    let ((ended, _), ()) = tokio::join!(load(sink, 10), start);
    ended.unwrap();
    assert_eq!(schema.count("events").await, 10);
}
