//! A real signal stops a worker cleanly. The worker is this program, run again.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, future};

use steadline::{Output, Pipeline, source, stop_signal};

const IS_WORKER: &str = "STEADLINE_SIGNAL_WORKER";
const TEST: &str = "signal::sigterm_and_ctrl_c_stop_a_run_and_let_it_finish";

#[source]
async fn one_then_waits(#[output] out: &mut Output<u64>) -> io::Result<()> {
    out.send(1).await?;
    future::pending().await
}

#[tokio::main(flavor = "current_thread")]
async fn work() {
    let job = Pipeline::new(one_then_waits())
        .map(|_| eprintln!("reading"))
        .batch(2, Duration::from_secs(3600))
        .map(|batch| eprintln!("wrote {}", batch.len()))
        .discard();
    let report = job.run_until(stop_signal(), Duration::from_secs(600)).await;
    assert!(report.unwrap().stopped());
}

#[test]
fn sigterm_and_ctrl_c_stop_a_run_and_let_it_finish() {
    if env::var_os(IS_WORKER).is_some() {
        return work();
    }
    for signal in ["TERM", "INT"] {
        let mut worker = Command::new(env::current_exe().unwrap())
            .args(["--exact", TEST, "--nocapture"])
            .env(IS_WORKER, "1")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(worker.stderr.take().unwrap()).lines();
        let mut lines = lines.map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "reading");

        let kill = format!("kill -s {signal} {}", worker.id());
        let killed = Command::new("sh").args(["-c", &kill]).status();
        assert!(killed.unwrap().success());
        assert_eq!(Vec::from_iter(lines), ["wrote 1"]);
        assert!(worker.wait().unwrap().success());
    }
}
