//! `status`, `reset`, and marks in the journal.

use std::fs;
use std::future::pending;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use steadline::checkpoint::Checkpoint;
use steadline::store::{Files, Store};
use steadline::{Job, Output, Pipeline, RunErrorKind, sink, source, transform};
use steadline_connectors::dead_letters::DeadLetterFile;

use crate::command::Operator;

#[source]
pub(crate) async fn numbers(#[output] out: &mut Output<u64>, last: u64) -> std::io::Result<()> {
    let mut out = out.positions::<u64>()?;
    for number in out.resume_after().map_or(1, |it| it + 1)..=last {
        out.send(number, number).await?;
    }
    Ok(())
}

#[derive(Clone, Default)]
pub(crate) struct Books {
    /// Writes 4 and 5 never end.
    pub(crate) hangs: bool,
    pub(crate) written: Arc<Mutex<Vec<u64>>>,
    passed_on: Arc<Mutex<Vec<u64>>>,
}

impl Books {
    pub(crate) fn hanging(&self) -> Self {
        Self {
            hangs: true,
            ..self.clone()
        }
    }

    async fn write(&self, number: u64) {
        if self.hangs && matches!(number, 4 | 5) {
            pending::<()>().await;
        }
        self.written.lock().unwrap().push(number);
    }
}

#[transform(idempotent = false, concurrency = 2)]
pub(crate) async fn pay(number: &u64, books: &Books) -> std::io::Result<u64> {
    books.write(*number).await;
    Ok(*number)
}

#[sink(idempotent = false, concurrency = 2, name = "pay")]
async fn pay_at_the_end(number: &u64, books: &Books) {
    books.write(*number).await;
}

#[sink]
pub(crate) fn receipts(number: u64, books: &Books) {
    books.passed_on.lock().unwrap().push(number);
}

fn sorted(numbers: &Mutex<Vec<u64>>) -> Vec<u64> {
    let mut numbers = numbers.lock().unwrap().clone();
    numbers.sort_unstable();
    numbers
}

/// Runs `job` until it has done three items and hangs on two, and drops it.
pub(crate) async fn crash(operator: &Operator, job: Job) -> Value {
    let run = tokio::spawn(job.run());
    let running = operator.status_when(|it| it["sources"][0]["items"] == 3 && it["in_flight"] == 2);
    assert_eq!(
        (&running["state"], &running["in_doubt"]),
        (&json!("running"), &json!([]))
    );
    run.abort();
    operator.status_when(|it| it["state"] == "stopped" && it["in_flight"] == 0)
}

/// For a job that has no dead-letter sink, and so cannot pass a write that is in doubt.
pub(crate) async fn marks_let_a_job_go_on(operator: &Operator, store: impl Store + Clone) {
    operator.says("status job", 2, "there is no checkpoint or store");
    for is_sink in [false, true] {
        let books = Books::default();
        let job = |books: Books| {
            let input = Pipeline::new(numbers(7));
            let job = match is_sink {
                true => input.to(pay_at_the_end(books)),
                false => input.then(pay(books.clone())).to(receipts(books)),
            };
            job.checkpoint(Checkpoint::in_store(store.clone()))
        };
        let stopped = crash(operator, job(books.hanging())).await;
        let [four, five] = [0, 1].map(|it| stopped["in_doubt"][it]["key"].as_str().unwrap());
        let doubt =
            |key, item| json!({"key": key, "node": "pay", "source": "numbers", "item": item});
        assert_eq!(stopped["in_doubt"], json!([doubt(four, 4), doubt(five, 5)]));

        // A run that has yet to come to them does not hide them.
        let held = store.open(true).await.unwrap().unwrap();
        operator
            .status_when(|it| it["state"] == "running" && it["in_doubt"] == stopped["in_doubt"]);
        operator.says(&format!("mark job applied {four}"), 2, "a run is using it");
        drop(held);
        operator.status_when(|it| it["state"] == "stopped");
        let error = job(books.clone()).await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::InDoubt);
        operator.status_when(|it| it["state"] == "stopped");

        let other = "00000000-0000-8000-8000-000000000000";
        operator.says(
            &format!("mark job applied {five} {other}"),
            2,
            "no write in doubt",
        );
        operator.says(
            &format!("mark job applied {four}"),
            0,
            "the next run will not make",
        );
        operator.says(
            &format!("mark job not-applied {five}"),
            0,
            "the next run will make",
        );
        operator.says(
            &format!("mark job not-applied {four}"),
            2,
            "no write in doubt",
        );
        operator.status_when(|it| it["state"] == "stopped" && it["in_doubt"] == json!([]));
        let report = job(books.clone()).await.unwrap();
        assert_eq!(sorted(&books.written), [1, 2, 3, 5, 6, 7]);
        let pay = report.node("pay").unwrap();
        assert_eq!((pay.skipped, pay.unknown), ((!is_sink).into(), 0));
        assert!(is_sink || sorted(&books.passed_on) == [1, 2, 3, 5, 6, 7]);

        let finished = operator.status_when(|it| it["state"] == "finished");
        assert_eq!(finished["sources"][0]["items"], 7);
        operator.says("reset job", 2, "the 7 items that it has done; add --yes");
        operator.says("reset job --yes", 0, "from the beginning");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn marks_let_a_job_in_files_go_on() {
    let operator = Operator::new();
    marks_let_a_job_go_on(&operator, Files::new(operator.path("job"))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_has_its_letter_cannot_be_cleared_in_the_journal_too() {
    let (operator, books) = (Operator::new(), Books::default());
    let job = |books: Books| {
        let letters = DeadLetterFile::new(operator.path("letters")).sink();
        let paid = Pipeline::new(numbers(7)).then(pay(books.clone()).dead_letters(letters));
        paid.to(receipts(books))
    };
    let first = job(books.hanging()).checkpoint(operator.path("job"));
    let stopped = crash(&operator, first).await;
    let key = stopped["in_doubt"][0]["key"].as_str().unwrap();

    // It writes the letters, and is gone before its next save.
    let rarely = Checkpoint::new(operator.path("job")).every(std::time::Duration::from_secs(3600));
    let mut next = job(books).checkpoint(rarely);
    next.control().pause();
    let run = tokio::spawn(next.run());
    operator.status_when(|it| it["in_doubt"] == json!([]));
    run.abort();
    let status = operator.status_when(|it| it["state"] == "stopped");
    assert_eq!(status["sources"], stopped["sources"]);
    let mark = format!("mark job not-applied {key}");
    operator.says(&mark, 2, "no write in doubt");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_torn_journal_is_read_and_left_as_it_is_and_that_of_a_deleted_checkpoint_is_not_shown() {
    let (operator, books) = (Operator::new(), Books::default().hanging());
    let job = Pipeline::new(numbers(7)).to(pay_at_the_end(books));
    let stopped = crash(&operator, job.checkpoint(operator.path("job"))).await;
    let path = operator.path("job.journal");
    let torn = [&fs::read(&path).unwrap()[..], b"half a frame"].concat();
    fs::write(&path, &torn).unwrap();
    assert_eq!(operator.json("status job"), [stopped]);
    assert_eq!(fs::read(&path).unwrap(), torn);

    let mut damaged = torn.clone();
    damaged[50] ^= 1;
    fs::write(&path, damaged).unwrap();
    operator.says("status job", 2, "job.journal is damaged");

    fs::write(&path, torn).unwrap();
    fs::remove_file(operator.path("job")).unwrap();
    assert_eq!(operator.json("status job")[0]["in_doubt"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_job_is_not_disturbed_by_looks_and_is_never_taken_for_damaged() {
    let (operator, books) = (Operator::new(), Books::default());
    let job = Pipeline::new(numbers(u64::MAX)).to(pay_at_the_end(books.clone()).concurrency(64));
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let job = job.checkpoint(operator.path("job"));
    let run = tokio::spawn(job.run_until(stopped, std::time::Duration::from_secs(600)));
    operator.status_when(|it| it["in_flight"] != 0);
    for _ in 0..20 {
        let status = operator.json("status job").remove(0);
        assert_eq!(
            (&status["state"], &status["in_doubt"]),
            (&json!("running"), &json!([]))
        );
    }
    drop(stop);
    let done = run.await.unwrap().unwrap().nodes()[1].delivered;
    assert_eq!(sorted(&books.written), Vec::from_iter(1..=done));
    assert_eq!(operator.json("status job")[0]["sources"][0]["items"], done);
}

#[test]
fn a_checkpoint_of_the_first_release_opens_and_another_file_is_not_deleted() {
    let operator = Operator::new();
    let first = include_bytes!("../../../../tests/behaviour/stored/format-1.checkpoint");
    fs::write(operator.path("job"), first).unwrap();
    let sources = json!([{"name": "counted", "items": 3, "share": null, "position": 2}]);
    let expected = json!({
        "state": "stopped", "runs": 0, "saved_at": null, "sources": sources, "in_flight": 0,
        "in_doubt": [], "letters_in_doubt": null,
    });
    assert_eq!(operator.json("status job"), [expected]);
    operator.says("status job", 0, "3 items of counted, up to position 2");
    assert_eq!(fs::read_dir(&operator.folder).unwrap().count(), 1);

    fs::write(operator.path("job"), "account,cents\n").unwrap();
    operator.says(
        "reset job --yes",
        2,
        "job is not a checkpoint, or is damaged",
    );
    assert!(operator.path("job").exists());
}
