//! What the tests of both stores do.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use steadline::checkpoint::Resume;
use steadline::{
    BatchSink, BatchSinkNode, Context, DeadLetter, Failure, Job, Node, Pipeline, RunError, Setup,
    Transform, Verdict, sink,
};
use steadline_connectors::{Error, jsonl};
use tokio::time::sleep;

type Letters = Mutex<Vec<(u64, String)>>;

#[sink]
fn note<T: Send + Sync + 'static>(letter: DeadLetter<T>, letters: &Letters) {
    assert_eq!(letter.verdict, Verdict::Permanent);
    let entry = (letter.index, letter.error.to_string());
    letters.lock().unwrap().push(entry);
}

/// Writes `items`, and gives the index and the error of each that is set aside.
pub(crate) async fn load<T: Send + Sync + 'static>(
    sink: BatchSinkNode<impl BatchSink<Item = T>>,
    items: Vec<T>,
) -> Vec<(u64, String)> {
    let letters = Arc::<Letters>::default();
    let sink = sink.dead_letters(note::<T>(letters.clone()));
    Pipeline::iter(items).to(sink).await.unwrap();
    let mut letters = letters.lock().unwrap().clone();
    letters.sort();
    letters
}

#[track_caller]
pub(crate) fn expect_letters(letters: &[(u64, String)], expected: &[(u64, &str)]) {
    let fits = |((at, error), (index, words)): (&(u64, String), &(u64, &str))| {
        at == index && error.contains(words) && !error.contains("secret")
    };
    let is_right = letters.len() == expected.len() && letters.iter().zip(expected).all(fits);
    assert!(is_right, "{letters:#?}");
}

#[track_caller]
pub(crate) fn expect_fatal(error: RunError, words: &str) {
    let text = format!("{error} {error:?}");
    assert!(text.contains(words) && !text.contains("secret"), "{text}");
    assert_eq!(error.verdict(), Verdict::Fatal, "{text}");
}

/// The error of a job that must fail before it reads an item.
pub(crate) async fn refusal<T: Default + Send + 'static>(
    end: impl FnOnce(Pipeline<T>) -> Job,
) -> RunError {
    let was_read = Arc::new(AtomicBool::new(false));
    let flag = was_read.clone();
    let items = (0..1).map(move |_| {
        flag.store(true, Ordering::SeqCst);
        T::default()
    });
    let error = end(Pipeline::iter(items)).await.unwrap_err();
    assert!(!was_read.load(Ordering::SeqCst), "{error}");
    error
}

/// Fails at one item, once all before it are settled, so that the checkpoint ends just there.
struct StopAt {
    n: Option<i64>,
    resume: Option<Resume>,
}

impl Transform for StopAt {
    type Item = Value;
    type Output = i64;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.resume = setup.resume();
        Ok(())
    }

    async fn call(&mut self, item: &Value, cx: &Context) -> Result<i64, Failure> {
        let (n, resume) = (item["n"].as_i64().unwrap(), self.resume.as_ref().unwrap());
        if self.n != Some(n) {
            return Ok(n);
        }
        while resume.watermark() < resume.resumed_at() + cx.index() {
            sleep(Duration::from_millis(1)).await;
        }
        Err(Error::new(Verdict::Fatal, "stopped").into())
    }
}

/// Copies the field `n` of each item to a file, with a checkpoint, and fails at the item with `stop`.
pub(crate) async fn copy(
    items: Pipeline<Value>,
    folder: &Path,
    stop: Option<i64>,
) -> Result<Vec<i64>, RunError> {
    let job = items
        .then(Node::transform(
            "stop_at",
            StopAt {
                n: stop,
                resume: None,
            },
        ))
        .to(jsonl::sink(folder.join("out")));
    job.checkpoint(folder.join("checkpoint")).await?;
    let lines = std::fs::read_to_string(folder.join("out")).unwrap();
    Ok(lines.lines().map(|it| it.parse().unwrap()).collect())
}
