//! What each service does beyond the conformance suite.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use steadline::{Context, Failure, Mark, Node, Pipeline, Sink, Verdict};
use steadline_connectors::conformance::{Action, Fault, Http, Protocol, Proxy};
use steadline_connectors::csv::{self, Audience, Csv};
use steadline_connectors::files::Parts;
use steadline_connectors::jsonl::{self, JsonLines};
use steadline_connectors::parquet::{self, Parquet};

use crate::server::{Folder, Service};
use crate::support::{chain, read, refused_at_once};

macro_rules! on_each_service {
    ($($test:ident,)*) => {
        on_each_service!(on_s3, S3: $($test)*);
        on_each_service!(on_gcs, Gcs: $($test)*);
        on_each_service!(on_azure_blob, Azure: $($test)*);
    };
    ($module:ident, $service:ident: $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            #[ignore = "needs a server"]
            async fn $test() {
                super::$test(super::Service::$service).await;
            }
        )*}
    };
}

on_each_service! {
    each_format_is_read_back,
    names_are_kept_as_they_are,
    large_files_are_read_whole_in_few_requests,
    a_missing_bucket_or_a_wrong_credential_is_refused_at_once,
    a_resume_does_not_download_what_it_has_finished,
    a_file_that_is_replaced_while_it_is_read_fails_the_run,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Note {
    id: u32,
    text: String,
}

/// Each has so much text, which does not compress.
fn notes(ids: Range<u32>, length: usize) -> Vec<Note> {
    let note = |id: u32| {
        let mut random = fastrand::Rng::with_seed(id.into());
        let text = (0..length).map(|_| random.alphabetic()).collect();
        Note { id, text }
    };
    ids.map(note).collect()
}

fn as_lines(notes: &[Note]) -> String {
    let line = |it: &Note| format!("{{\"id\":{},\"text\":\"{}\"}}\n", it.id, it.text);
    notes.iter().map(line).collect()
}

async fn each_format_is_read_back(service: Service) {
    let (folder, bucket, all) = (Folder::new(service), service.bucket(), notes(0..250, 9));
    let at = |name| bucket.path(format!("{}/{name}", folder.name));
    let input = || Pipeline::iter(all.clone());
    let rows = Parts::new(at("csv"), Csv::new(Audience::Spreadsheet)).gzip();
    let lines = Parts::new(at("jsonl/"), JsonLines::new()).zstd();
    let columns = Parts::new(at("parquet"), Parquet::of::<Note>().zstd());
    input().to(rows.sink().batch(100)).run().await.unwrap();
    input().to(lines.sink().batch(100)).run().await.unwrap();
    input().to(columns.sink().batch(100)).run().await.unwrap();

    assert_eq!(folder.files().await.len(), 9);
    let expected = (all, vec![]);
    assert_eq!(read(csv::source(at("*/*.csv.gz"))).await.unwrap(), expected);
    assert_eq!(read(jsonl::source(at("jsonl"))).await.unwrap(), expected);
    assert_eq!(
        read(parquet::source(at("parquet/part-*"))).await.unwrap(),
        expected
    );
}

async fn names_are_kept_as_they_are(service: Service) {
    let (folder, bucket) = (Folder::new(service), service.bucket());
    let names = ["in/100%25 a+b.x", "in/day=1&2/é?#.x", "in/z[1].x"];
    for (id, name) in (0..).zip(names.iter().chain(&["in2/other.x", "in/_SUCCESS"])) {
        folder.put(name, as_lines(&notes(id..id + 1, 1))).await;
    }
    folder.put("in/empty.x", "").await;
    let found = |name: &str| {
        read(jsonl::source::<Note>(
            bucket.path(format!("/{}/{name}", folder.name)),
        ))
    };
    assert_eq!(found("in").await.unwrap().0, notes(0..3, 1));
    assert_eq!(found("in/day=1&2/").await.unwrap().0, notes(1..2, 1));
    for (id, name) in (0..).zip(names) {
        assert_eq!(found(name).await.unwrap().0, notes(id..id + 1, 1));
    }
    refused_at_once(found("in/none.x").await, "in/none.x: no file is there");
    refused_at_once(found("in/../in2").await, "a name has `//`, `.`, `..`");
}

async fn a_missing_bucket_or_a_wrong_credential_is_refused_at_once(service: Service) {
    const WRONG: &str = "aHVudGVyMg==";
    let builder = |url: &str| service.builder(url, service.port());
    let missing = builder(&format!("{}-not", service.url()));
    let denied = match service {
        Service::S3 => builder(service.url()).set("secret_access_key", WRONG),
        Service::Gcs => builder("gs://private"),
        Service::Azure => builder(service.url()).set("access_key", WRONG),
    };
    // With no sign-in, MinIO does not tell which buckets there are.
    let (status, words) = match service {
        Service::Gcs => ("403", "the credential is wrong"),
        _ => ("404", "there is no such bucket"),
    };
    for (bucket, status, words) in [
        (missing, status, words),
        (denied, "403", "the credential is wrong"),
    ] {
        let path = bucket.build().unwrap().path("notes");
        let sink = Parts::new(path.clone(), JsonLines::new()).sink();
        let written = Pipeline::iter(notes(0..1, 1)).to(sink).run().await;
        let found = read(jsonl::source::<Note>(path)).await;
        for error in [
            refused_at_once(written, words),
            refused_at_once(found, words),
        ] {
            let cause = error.downcast_ref::<steadline_connectors::Error>().unwrap();
            assert_eq!(
                (error.verdict(), cause.code()),
                (Verdict::Fatal, Some(status))
            );
            assert!(!chain(&error).contains(WRONG) && !chain(&error).contains("127.0.0.1"));
        }
    }
}

/// Adds up the ranges that are asked for.
#[derive(Clone, Default)]
struct Meter {
    bytes: Arc<AtomicU64>,
    ranges: Arc<AtomicU64>,
}

const HTTP: Http = Http {
    is_for_rows: |head| head.starts_with("PUT"),
    throttle: "429 Too Many Requests",
};

impl Protocol for Meter {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        HTTP.length(bytes)
    }

    fn meet(&mut self, request: &[u8], _: Fault) -> Action {
        let head = String::from_utf8_lossy(request);
        let range = head.lines().find_map(|it| it.strip_prefix("range: bytes="));
        if let Some((first, last)) = range.and_then(|it| it.split_once('-')) {
            let [first, last] = [first, last].map(|it| it.parse::<u64>().unwrap());
            self.bytes.fetch_add(last + 1 - first, SeqCst);
            self.ranges.fetch_add(1, SeqCst);
        }
        Action::Pass
    }
}

/// Runs a function on each note.
struct Each<F>(F);

impl<F: FnMut(u32) -> R + Send + 'static, R: Future<Output = bool> + Send> Sink for Each<F> {
    type Item = Note;

    async fn write(&mut self, note: &Note, _: &Context) -> Result<(), Failure> {
        match self.0(note.id).await {
            true => Ok(()),
            false => Ok(Err(io::Error::other("stop here")).fatal()?),
        }
    }
}

/// There are more ranges than are fetched at once, so the later ones reuse the memory of the first.
async fn large_files_are_read_whole_in_few_requests(service: Service) {
    let (folder, meter) = (Folder::new(service), Meter::default());
    let all = notes(0..1700, 10_000);
    let (large, rest) = all.split_at(1000);
    for (name, notes) in (0..).zip([large].into_iter().chain(rest.chunks(175))) {
        folder.put(&name.to_string(), as_lines(notes)).await;
    }
    let proxy = Proxy::new(service.port(), meter.clone()).await;
    proxy.set_fault(Some(Fault::Refusal));
    let bucket = service.builder(service.url(), proxy.port()).build();
    let found = read(jsonl::source::<Note>(bucket.unwrap().path(&folder.name))).await;
    assert_eq!(meter.bytes.load(SeqCst), as_lines(&all).len() as u64);
    assert_eq!(meter.ranges.load(SeqCst), 6);
    assert!(found.unwrap() == (all, vec![]));
}

async fn a_resume_does_not_download_what_it_has_finished(service: Service) {
    let (folder, home) = (Folder::new(service), tempfile::tempdir().unwrap());
    folder.put("a", as_lines(&notes(0..200, 10_000))).await;
    folder.put("b", as_lines(&notes(200..1200, 10_000))).await;
    let run = async |stop| {
        let (meter, (sender, ids)) = (Meter::default(), std::sync::mpsc::channel());
        let proxy = Proxy::new(service.port(), meter.clone()).await;
        proxy.set_fault(Some(Fault::Refusal));
        let bucket = service
            .builder(service.url(), proxy.port())
            .build()
            .unwrap();
        let keep = Each(move |id| std::future::ready(id != stop && sender.send(id).is_ok()));
        let job = Pipeline::new(jsonl::source::<Note>(bucket.path(&folder.name)))
            .to(Node::sink("keep", keep))
            .checkpoint(home.path().join("checkpoint"));
        assert_eq!(job.run().await.is_ok(), stop == 1200);
        (Vec::from_iter(ids.try_iter()), meter.bytes.load(SeqCst))
    };
    let (ids, bytes) = run(1100).await;
    assert!(ids == Vec::from_iter(0..1100) && bytes > 12_000_000);
    // The megabyte that is left, the start of its file, and the block that was under way.
    let (ids, bytes) = run(1200).await;
    assert!(
        ids == Vec::from_iter(1100..1200) && bytes < 3_400_000,
        "{bytes}"
    );
}

async fn a_file_that_is_replaced_while_it_is_read_fails_the_run(service: Service) {
    let folder = Arc::new(Folder::new(service));
    // More than is fetched or queued ahead.
    for id in 0..40 {
        let text = as_lines(&notes(id * 400..(id + 1) * 400, 1));
        folder.put(&format!("{id:02}"), text).await;
    }
    let source = jsonl::source::<Note>(service.bucket().path(&folder.name));
    let replace = Each(move |id| {
        let folder = folder.clone();
        async move {
            if id == 0 {
                folder.put("39", as_lines(&notes(20_000..20_400, 1))).await;
            }
            true
        }
    });
    let job = Pipeline::new(source).to(Node::sink("replace", replace));
    let error = job.run().await.unwrap_err().to_string();
    assert!(
        error.contains("/39: it has changed since the run began"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs a server"]
async fn on_s3_every_page_of_a_listing_is_read() {
    let folder = &Folder::new(Service::S3);
    let put = async |id: u32| folder.put(&format!("{id:04}"), id.to_string()).await;
    (futures::stream::iter(0..1001).for_each_concurrent(8, put)).await;
    let source = jsonl::source::<u32>(Service::S3.bucket().path(&folder.name));
    assert_eq!(read(source).await.unwrap().0, Vec::from_iter(0..1001));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn on_s3_the_folders_that_a_console_makes_are_not_files() {
    // The driver cannot name them, and this bucket takes a request that is not signed.
    let (service, client) = (
        Service::Gcs,
        reqwest::Client::builder().no_proxy().build().unwrap(),
    );
    let folder = Folder::new(service);
    for name in ["", "empty/", "v1.2/"] {
        let url = format!(
            "http://127.0.0.1:{}/open/{}/{name}",
            service.port(),
            folder.name
        );
        let made = client.put(url).header("content-length", 0).send().await;
        made.unwrap().error_for_status().unwrap();
    }
    folder.put("v1.2/a.csv", "id,text\n1,a\n").await;
    let bucket = Service::S3
        .builder("s3://open", service.port())
        .build()
        .unwrap();
    let (found, _) = read(csv::source::<Note>(bucket.path(&folder.name)))
        .await
        .unwrap();
    assert_eq!(found.len(), 1);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn on_azure_blob_a_folders_marker_is_not_taken_for_the_file_to_read() {
    let folder = Folder::new(Service::Azure);
    folder.put("in", "").await;
    folder.put("in/a", as_lines(&notes(0..2, 1))).await;
    let path = Service::Azure.bucket().path(format!("{}/in", folder.name));
    let (found, _) = read(jsonl::source::<Note>(path)).await.unwrap();
    assert_eq!(found, notes(0..2, 1));
}
