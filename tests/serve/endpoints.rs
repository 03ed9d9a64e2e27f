//! The health checks, the report, and the life of the server.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;
use steadline::Verdict::*;
use steadline::testing::Faults;
use steadline::{DeadLetter, Mark, Pipeline, Server, sink, transform};
use tokio::time::sleep;

use crate::support::*;

/// The statuses of `/healthz` and `/readyz`, and the word that both give.
fn checks(server: &Server) -> String {
    let (health, ready) = (get(server, "/healthz"), get(server, "/readyz"));
    assert_eq!(health.body, ready.body);
    format!("{} {} {}", health.status, ready.status, health.body.trim())
}

#[sink]
async fn slow(_: &u64, #[setup(close = close)] _resource: &()) -> io::Result<()> {
    sleep(secs(1)).await;
    Ok(())
}

async fn open() -> io::Result<()> {
    sleep(secs(1)).await;
    Ok(())
}

async fn close((): (), _completed: bool) -> io::Result<()> {
    sleep(secs(100)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_job_is_ready_from_its_setup_until_it_begins_to_stop() {
    let mut job = Pipeline::iter(0..).to(slow(open));
    let server = serve(&mut job);
    assert_eq!(checks(&server), "200 503 starting");
    let run = tokio::spawn(job.run_until(sleep(secs(2)), secs(1000)));
    for expected in ["200 503 starting", "200 200 running", "200 503 stopping"] {
        sleep(ms(900)).await;
        assert_eq!(checks(&server), expected);
    }
    let report = run.await.unwrap().unwrap();
    assert_eq!(checks(&server), "200 503 stopped");
    let served: Value = get(&server, "/report.json").body.parse().unwrap();
    assert_eq!(served, serde_json::to_value(report).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_job_that_its_operator_has_paused_says_so_and_has_no_bottleneck() {
    let mut job = Pipeline::iter(0..).to(store(Faults::new().latency(ms(30))));
    let (control, server) = (job.control(), start(job));
    let is_bottleneck = || value(&server, r#"bottleneck{node="store"}"#) == Some(1.0);
    control.pause();
    sleep(secs(5)).await;
    assert_eq!(
        (&*checks(&server), is_bottleneck()),
        ("200 200 paused", false)
    );
    control.resume();
    sleep(secs(5)).await;
    assert_eq!(
        (&*checks(&server), is_bottleneck()),
        ("200 200 running", true)
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_that_fails_or_is_refused_is_not_healthy() {
    let cases = [
        (store(Faults::new()), "200 503 finished"),
        (store(Faults::new().poison([1], Fatal)), "503 503 failed"),
        (store(Faults::new()).concurrency(0), "503 503 failed"),
    ];
    for (store, expected) in cases {
        let mut job = Pipeline::iter(0..3).to(store);
        let server = serve(&mut job);
        _ = job.run().await;
        assert_eq!(checks(&server), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn it_listens_until_the_run_has_ended_and_its_handle_is_dropped() {
    let mut job = Pipeline::iter(0..3).to(store(Faults::new()));
    let address = serve(&mut job).address();
    assert_eq!(request(address, "GET", "/healthz", "").status, 200);
    let error = job.serve(address).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::AddrInUse);
    assert!(error.to_string().starts_with("cannot serve the job"));

    job.run().await.unwrap();
    // A process that another test is starting holds a copy of the socket for a moment.
    while TcpListener::bind(address).is_err() {
        std::thread::yield_now();
    }
}

#[test]
fn it_only_reads_and_outlasts_bad_clients() {
    let mut job = Pipeline::iter(0..3).to(store(Faults::new()));
    let server = serve(&mut job);
    let status = |method, path| request(server.address(), method, path, "").status;
    let _silent = TcpStream::connect(server.address()).unwrap();
    let mut garbled = TcpStream::connect(server.address()).unwrap();
    garbled.write_all(b"no request\r\n\r\n").unwrap();
    let mut answer = [0; 12];
    garbled.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 400");

    assert_eq!(status("POST", "/"), 405);
    assert_eq!(status("GET", "/elsewhere"), 404);
    assert_eq!(status("HEAD", "/healthz"), 200);
    // More than it serves at once.
    for _ in 0..100 {
        assert_eq!(status("GET", "/live.json?after=soon"), 200);
    }
}

const SECRET: &str = "hunter2";

#[transform(item_retry = 1)]
async fn log_in(password: &str) -> anyhow::Result<()> {
    let error = anyhow::anyhow!("{password} is wrong");
    match password.len() - SECRET.len() {
        0 => Err(error).mark(Unusable)?,
        1 => Ok(()),
        _ => panic!("{error}"),
    }
}

#[sink]
fn review(_: DeadLetter<String>) {}

#[tokio::test(start_paused = true)]
async fn no_answer_holds_an_item_or_the_text_of_an_error() {
    let passwords = ["", "!", "!!"].map(|end| format!("{SECRET}{end}"));
    let pipeline = Pipeline::iter(passwords).then(log_in().dead_letters(review()));
    let mut job = pipeline.discard();
    let server = serve(&mut job);
    job.run().await.unwrap_err();

    let paths = ["/", "/healthz", "/metrics", "/report.json", "/live.json"];
    let all = paths.map(|path| get(&server, path).body).concat();
    assert!(all.contains("dead-lettered an item") && all.contains("`log_in`: fatal: panicked"));
    assert!(!all.contains(SECRET));
}
