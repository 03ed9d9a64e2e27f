use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;

use crate::model::{Model, tokens, vector};
use crate::pipeline::{Indexed, index};
use crate::sample;

const DOCUMENTS: u32 = 3000;
/// Of both nodes.
const CONCURRENCY: u64 = 16 + 4;

#[tokio::test(flavor = "multi_thread")]
async fn three_kills_and_the_end_of_the_credit_lose_and_double_nothing() {
    // The runs that are killed are this test again, in a process of its own.
    if let (Ok(folder), Ok(url)) = (env::var("DOCUMENTS_FOLDER"), env::var("DOCUMENTS_URL")) {
        index(folder.as_ref(), &url).await.unwrap();
        return;
    }
    let (folder, model) = (tempfile::tempdir().unwrap(), Model::default());
    let (folder, url) = (folder.path(), model.serve().await.unwrap());
    sample::write(folder, DOCUMENTS).unwrap();
    let documents = Vec::from_iter((0..DOCUMENTS).map(sample::document));
    let price: u64 = documents.iter().map(|it| 2 * tokens(&it.text)).sum();
    let kill_at = async |percent: u64| {
        let mut run = Command::new(env::current_exe().unwrap());
        run.env("DOCUMENTS_FOLDER", folder)
            .env("DOCUMENTS_URL", &url);
        let mut run = run.stdout(Stdio::null()).spawn().unwrap();
        while model.account().tokens < price * percent / 100 {
            assert_eq!(run.try_wait().unwrap(), None);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        run.kill().and_then(|()| run.wait()).unwrap();
    };

    model.set_credit(Some(price * 60 / 100));
    kill_at(15).await;
    kill_at(40).await;
    let error = index(folder, &url).await.unwrap_err();
    assert!(error.to_string().contains("HTTP 402"), "{error}");
    model.set_credit(None);
    kill_at(80).await;
    index(folder, &url).await.unwrap();
    println!("{}", model.summary());

    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let (empty, good): (Vec<_>, Vec<_>) = documents.iter().partition(|it| it.text.is_empty());
    assert_eq!(read("index.jsonl").lines().count(), good.len());
    for (line, document) in read("index.jsonl").lines().zip(good) {
        let indexed: Indexed = serde_json::from_str(line).unwrap();
        assert_eq!(indexed.id, document.id);
        assert_eq!(
            indexed.vectors,
            Vec::from_iter(document.text.lines().map(vector))
        );
    }
    let id = |line: &str| serde_json::from_str::<Value>(line).unwrap()["item"]["id"].clone();
    let rejected = Vec::from_iter(read("rejected.jsonl").lines().map(id));
    assert_eq!(rejected, Vec::from_iter(empty.iter().map(|it| it.id)));
    assert!(model.account().repeats <= 3 * 2 * CONCURRENCY);
}
