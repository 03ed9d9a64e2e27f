//! Files that something else also depends on: a queue, another node, or a person.

use std::convert::Infallible;
use std::fs;
use std::future::ready;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use serde::{Serialize, Serializer};
use steadline::{Job, Output, Pipeline, RunErrorKind, Settlement, source};
use steadline_connectors::csv::{self, Audience};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::files::Parts;
use steadline_connectors::jsonl;

use crate::support::{Folder, Sale, complaint, json_lines, sale, until_it_holds};

type Acknowledged = Arc<Mutex<Vec<u32>>>;

#[source]
async fn queue(#[output] out: &mut Output<Sale>, acked: Acknowledged) -> anyhow::Result<()> {
    let mut out = out.track(move |tags: Vec<u32>, settlement| {
        if settlement == Settlement::Settled {
            acked.lock().unwrap().extend(tags);
        }
        ready(Ok::<_, Infallible>(()))
    });
    for tag in 1..=2 {
        out.send_anonymous(sale("Oslo", tag), tag).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_queue_is_acknowledged_into_parts_only_if_a_repeat_is_accepted() {
    let (folder, acked) = (Folder::new(), Acknowledged::default());
    let parts = || {
        Parts::new(folder.path(""), jsonl::JsonLines::new())
            .append()
            .sink()
    };
    let sales = || Pipeline::new(queue(acked.clone()));
    let refusal = sales().to(parts()).run().await.unwrap_err();
    assert!(refusal.to_string().contains("at_least_once"), "{refusal}");
    assert!(acked.lock().unwrap().is_empty() && folder.names().is_empty());

    sales().to(parts().at_least_once()).run().await.unwrap();
    assert_eq!((acked.lock().unwrap().len(), folder.names().len()), (2, 1));
}

#[tokio::test]
async fn a_queue_is_never_acknowledged_into_a_file_that_the_next_run_empties() {
    let (folder, acked) = (Folder::new(), Acknowledged::default());
    let sales = || Pipeline::new(queue(acked.clone()));
    let batches = sales().batch(2, std::time::Duration::from_secs(60));
    for job in [
        sales().to(jsonl::sink(folder.path("out"))),
        sales().to(csv::sink(folder.path("out"), Audience::Program)),
        batches.to(jsonl::sink(folder.path("out"))),
    ] {
        assert!(complaint(job.run().await).contains("use `append`"));
        assert!(acked.lock().unwrap().is_empty() && folder.names().is_empty());
    }

    let unguarded = sales().to(jsonl::append(folder.path("out"))).run().await;
    assert!(
        unguarded
            .unwrap_err()
            .to_string()
            .contains("`.at_least_once()`")
    );
    assert!(acked.lock().unwrap().is_empty() && folder.names().is_empty());

    let beside = Pipeline::iter([1]).to(jsonl::sink(folder.path("other")));
    let job = sales().to(jsonl::append(folder.path("out")).at_least_once());
    job.and(beside).run().await.unwrap();
    let job = sales().to(csv::append(folder.path("out.csv"), Audience::Program).at_least_once());
    job.run().await.unwrap();
    assert_eq!(*acked.lock().unwrap(), [1, 2, 1, 2]);
    assert_eq!(folder.read("out.csv"), "city,unit_count\nOslo,1\nOslo,2\n");
}

#[tokio::test]
async fn two_writers_of_one_path_are_refused_at_the_start() {
    let folder = Folder::new();
    let (input, out) = (folder.write("in", "1\nmalformed\n"), folder.path("out"));
    let numbers = || Pipeline::iter([1]);
    let lettered = |path: &PathBuf| {
        let letters = DeadLetterFile::new(path);
        Pipeline::new(jsonl::source::<u32>(&input).dead_letters(letters.sink()))
    };
    let sink = |name| jsonl::sink::<u32>(folder.path(name));
    let jobs: [Job; 8] = [
        numbers().to(sink("out")).and(numbers().to(sink("./out"))),
        numbers()
            .to(sink("out"))
            .and(numbers().to(jsonl::append(&out))),
        numbers()
            .to(sink("out"))
            .and(numbers().to(sink("out.partial"))),
        lettered(&out).to(sink("out")),
        lettered(&out).to(jsonl::append(&out)),
        lettered(&folder.path("dead"))
            .to(sink("out"))
            .checkpoint(&out),
        lettered(&out).to(sink("other")).checkpoint(&out),
        lettered(&folder.path("dead"))
            .to(sink("out.new"))
            .checkpoint(&out),
    ];
    for (number, job) in jobs.into_iter().enumerate() {
        let result = job.run().await;
        let kind = result.as_ref().map_err(|it| it.kind()).err();
        assert_eq!(kind, Some(RunErrorKind::Setup), "job {number}");
        assert!(complaint(result).contains("written by"));
        assert!(
            folder
                .names()
                .iter()
                .all(|it| it == "in" || it == "out.lock")
        );
    }
}

#[tokio::test]
async fn an_output_that_another_program_is_adding_to_is_not_replaced() {
    let folder = Folder::new();
    let held = fs::File::open(folder.write("out", "theirs\n")).unwrap();
    held.lock().unwrap();
    let result = Pipeline::iter([1])
        .to(jsonl::sink(folder.path("out")))
        .run()
        .await;
    assert_eq!(complaint(result), "is being written by another run or node");
    assert_eq!(folder.read("out"), "theirs\n");
}

type Tidying = fn(&PathBuf);

#[source]
async fn tidied_midway(
    #[output] out: &mut Output<u32>,
    path: PathBuf,
    tidy: Tidying,
) -> anyhow::Result<()> {
    let mut out = out.positions::<u32>()?;
    out.reject("first", "malformed", 1).await?;
    until_it_holds(path.clone(), "first").await;
    tidy(&path);
    Ok(out.reject("second", "malformed", 2).await?)
}

#[cfg(unix)]
#[tokio::test]
async fn letters_go_to_their_path_after_their_file_is_moved_deleted_or_emptied() {
    let ways: [Tidying; 3] = [
        |path| fs::rename(path, path.with_extension("old")).unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
    ];
    for (tidy, resumable) in ways.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let folder = Folder::new();
        let path = folder.path("dead");
        let source = tidied_midway(path.clone(), tidy);
        let source = source.dead_letters(DeadLetterFile::new(&path).sink());
        let mut job = Pipeline::new(source).to(jsonl::sink(folder.path("out")));
        if resumable {
            job = job.checkpoint(folder.path("checkpoint"));
        }
        job.run().await.unwrap();
        let letters = json_lines(&path);
        assert_eq!((letters.len(), &letters[0]["item"]), (1, &"second".into()));
    }
}

#[source]
async fn moved_midway(#[output] out: &mut Output<Sale>, path: PathBuf) -> anyhow::Result<()> {
    out.send(sale("Oslo", 1)).await?;
    until_it_holds(path.clone(), "Oslo").await;
    tokio::fs::rename(&path, path.with_extension("old")).await?;
    Ok(out.send(sale("Bern", 2)).await?)
}

#[cfg(unix)]
#[tokio::test]
async fn a_table_that_is_moved_away_starts_again_with_its_header_or_is_not_published() {
    let folder = Folder::new();
    let sales = |name| Pipeline::new(moved_midway(folder.path(name)));
    let job = sales("log").to(csv::append(folder.path("log"), Audience::Program));
    job.run().await.unwrap();
    assert_eq!(folder.read("log.old"), "city,unit_count\nOslo,1\n");
    assert_eq!(folder.read("log"), "city,unit_count\nBern,2\n");

    let job = sales("out.partial").to(csv::sink(folder.path("out"), Audience::Program));
    assert!(complaint(job.run().await).starts_with("has been moved"));
}

static ALIVE: AtomicUsize = AtomicUsize::new(0);
static MOST_ALIVE: AtomicUsize = AtomicUsize::new(0);

/// Is written as 1 MiB, and counts its kind.
struct Large(Arc<str>);

impl Serialize for Large {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

#[tokio::test]
async fn a_sink_holds_only_a_few_large_items_at_a_time() {
    let (folder, text) = (Folder::new(), Arc::<str>::from("x".repeat(1 << 20)));
    let items = (0..120).map(move |_| {
        MOST_ALIVE.fetch_max(ALIVE.fetch_add(1, Relaxed) + 1, Relaxed);
        Large(text.clone())
    });
    let job = Pipeline::iter(items).to(jsonl::sink(folder.path("out")));
    job.run().await.unwrap();
    assert_eq!(
        folder.path("out").metadata().unwrap().len(),
        120 * ((1 << 20) + 3)
    );
    assert!(MOST_ALIVE.load(Relaxed) < 110, "{MOST_ALIVE:?}");
}
