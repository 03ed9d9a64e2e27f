//! Three processes on one queue, through a kill and an outage. Each is a copy of this test.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io, process};

use steadline::{Pipeline, transform};
use steadline_connectors::broker::Encoder;
use steadline_connectors::conformance::Fault;
use steadline_connectors::postgres::Postgres;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::sleep;
use tokio_postgres::NoTls;

use crate::server::*;

const TEST: &str = "copies::each_message_is_stored_once_through_a_kill_and_an_outage";
const COPY: &str = "STEADLINE_SQS_COPY";

/// A copy that waits holds up to about 1,200, and each must get some of the last two thirds.
fn messages() -> i64 {
    env::var("STEADLINE_SQS_MESSAGES").map_or(4500, |it| it.parse().unwrap())
}

/// Waits in the second third of the numbers until the folder has the file `1`, and in the last for `2`. So
/// each fault comes while the copies hold messages.
#[transform(timeout = "1h")]
async fn gate(number: &i64, folder: &Path) -> io::Result<i64> {
    let third = number * 3 / messages();
    if third > 0 && !folder.join(third.to_string()).exists() {
        tokio::fs::write(folder.join(format!("{third}-{}", process::id())), "").await?;
        while !folder.join(third.to_string()).exists() {
            sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(*number)
}

/// Runs until its standard input is closed.
async fn work(settings: &str) {
    let [port, queue, rejected, folder] = settings.split('\n').collect::<Vec<_>>()[..] else {
        panic!("{settings}");
    };
    let (sqs, db) = (
        sqs(port.parse().unwrap()),
        Postgres::new(&variable("DATABASE_URL")).unwrap(),
    );
    let letters = || sqs.queue(rejected).at_least_once();
    let source = sqs.queue(queue).source::<i64>();
    let source = source.dead_letters(letters().sink_with(Encoder::message().letters()));
    let sink = db
        .table(&table(queue))
        .insert_or_ignore(["number"], |it: &i64| [it]);
    let sink = sink.dead_letters(letters().sink_with(Encoder::json().letters()));
    let job = Pipeline::new(source)
        .then(gate(PathBuf::from(folder)))
        .to(sink);
    job.run_until(tokio::io::stdin().read_u8(), GRACE)
        .await
        .unwrap();
}

fn table(queue: &str) -> String {
    queue.replace('-', "_")
}

fn waiting_at(folder: &Path, third: &str) -> usize {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().file_name());
    names
        .filter(|it| it.to_string_lossy().starts_with(third))
        .count()
}

#[tokio::test]
#[ignore = "needs moto and PostgreSQL"]
async fn each_message_is_stored_once_through_a_kill_and_an_outage() {
    // Asks for the server's folder first, so that it is never some other database that is used.
    variable("STEADLINE_POSTGRES_HOME");
    if let Ok(settings) = env::var(COPY) {
        return work(&settings).await;
    }
    // moto takes longer over each receive as its queue grows.
    let (count, lease) = (messages(), 6 + messages() as u64 / 2000);
    let rejected = Queue::new(false, &[]).await;
    let (policy, timeout) = (rejected.redrive_after(10).await, lease.to_string());
    let queue = Queue::new(
        false,
        &[("RedrivePolicy", &policy), ("VisibilityTimeout", &timeout)],
    )
    .await;
    let sink = sqs(port()).queue(&queue.name).sink::<i64>().concurrency(1);
    Pipeline::iter(0..count).to(sink).run().await.unwrap();

    let (db, connection) = tokio_postgres::connect(&variable("DATABASE_URL"), NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    // The serial is drawn for every row that is offered.
    let table = table(&queue.name);
    let create = format!("CREATE TABLE {table} (number bigint PRIMARY KEY, offer bigserial)");
    db.batch_execute(&create).await.unwrap();

    let (proxy, folder) = (proxy(HTTP).await, tempfile::tempdir().unwrap());
    let (folder, names) = (folder.path(), [&queue.name, &rejected.name]);
    let start = || {
        let settings = format!(
            "{}\n{}\n{}\n{}",
            proxy.port(),
            names[0],
            names[1],
            folder.display()
        );
        let mut copy = Command::new(env::current_exe().unwrap());
        copy.args([TEST, "--exact", "--ignored", "--nocapture"])
            .env(COPY, settings);
        copy.stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    };
    let mut copies = [start(), start(), start()];
    let wait = async |copies: &mut [tokio::process::Child], is_over: &dyn Fn() -> bool| {
        until(async || {
            assert!(
                copies.iter_mut().all(|it| it.try_wait().unwrap().is_none()),
                "a copy has ended"
            );
            is_over()
        })
        .await;
    };

    wait(&mut copies, &|| waiting_at(folder, "1-") == 3).await;
    copies[0].kill().await.unwrap();
    copies[0] = start();
    fs::write(folder.join("1"), "").unwrap();

    // The copies go on storing what they hold, and can neither delete it nor extend its leases.
    wait(&mut copies, &|| waiting_at(folder, "2-") > 0).await;
    proxy.set_fault(Some(Fault::Outage));
    fs::write(folder.join("2"), "").unwrap();
    sleep(Duration::from_secs(lease + 1)).await;
    until(async || matches!(queue.counts().await, [(1..), 0])).await;
    proxy.set_fault(None);

    queue.is_empty().await;
    copies.iter_mut().for_each(|it| drop(it.stdin.take()));
    for mut copy in copies {
        assert!(copy.wait().await.unwrap().success());
    }
    let query = format!("SELECT count(*), sum(number)::bigint, max(offer) FROM {table}");
    let row = db.query_one(&query, &[]).await.unwrap();
    let [rows, sum, offered] = [0, 1, 2].map(|it| row.get::<_, i64>(it));
    println!("{rows} rows are stored, and at least {offered} were offered");
    assert_eq!((rows, sum), (count, (0..count).sum()));
    assert_eq!((queue.count().await, rejected.count().await), (0, 0));
}
