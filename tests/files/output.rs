//! What a sink leaves on disk, however its run ends.

use std::path::PathBuf;
use std::{fs, io};

use steadline::{Job, Output, Pipeline, RunErrorKind, source};
use steadline_connectors::jsonl;
use tokio::sync::oneshot;
use tokio::time::Duration;

use crate::support::{Folder, complaint, until_it_holds};

/// Sends `1` and `2`, and then ends as it is told to.
#[source]
async fn two(
    #[output] out: &mut Output<u32>,
    end: &mut oneshot::Receiver<io::Result<()>>,
) -> io::Result<()> {
    out.send(1).await?;
    out.send(2).await?;
    end.await.unwrap_or(Ok(()))
}

fn job(path: PathBuf) -> (oneshot::Sender<io::Result<()>>, Job) {
    let (end, ended) = oneshot::channel();
    (end, Pipeline::new(two(ended)).to(jsonl::sink(path)))
}

#[tokio::test]
async fn only_a_complete_run_replaces_the_previous_output() {
    let folder = Folder::new();
    let (path, partial) = (folder.write("out", "previous"), folder.path("out.partial"));

    let (_end, stopped) = job(path.clone());
    let stopping = stopped.run_until(until_it_holds(partial, "1\n2\n"), Duration::from_secs(60));
    assert!(stopping.await.unwrap().stopped());
    assert_eq!(folder.read("out"), "previous");

    let (end, failed) = job(path.clone());
    end.send(Err(io::Error::other("no more"))).unwrap();
    failed.run().await.unwrap_err();
    assert_eq!(folder.read("out"), "previous");
    assert_eq!(folder.names(), ["out", "out.partial"]);

    let (_, complete) = job(path);
    complete.run().await.unwrap();
    assert_eq!(folder.read("out"), "1\n2\n");
    assert_eq!(folder.names(), ["out"]);
}

#[tokio::test]
async fn a_run_that_does_not_start_writes_nothing() {
    let folder = Folder::new();
    let source = jsonl::source::<u32>(folder.path("missing.jsonl"));
    let job = Pipeline::new(source).to(jsonl::sink(folder.path("out")));
    let error = job.run().await.unwrap_err();
    assert_eq!(
        error.downcast_ref::<io::Error>().unwrap().kind(),
        io::ErrorKind::NotFound
    );
    assert_eq!(folder.names(), [""; 0]);
}

#[tokio::test]
async fn a_second_writer_is_refused() {
    let folder = Folder::new();
    let (end, first) = job(folder.path("out"));
    let first = tokio::spawn(first.run());
    until_it_holds(folder.path("out.partial"), "1\n2\n").await;

    let second = job(folder.path("out")).1.run().await;
    assert_eq!(complaint(second), "is being written by another run or node");
    drop(end);
    first.await.unwrap().unwrap();
    assert_eq!(folder.read("out"), "1\n2\n");
}

#[tokio::test]
async fn a_place_that_cannot_hold_the_file_is_refused_before_anything_is_read() {
    let folder = Folder::new();
    fs::create_dir(folder.path("folder")).unwrap();
    for (name, expected) in [
        ("folder", "is not a regular file"),
        ("no/out", "cannot be written"),
    ] {
        let result = job(folder.path(name)).1.run().await;
        assert_eq!(result.as_ref().unwrap_err().kind(), RunErrorKind::Setup);
        assert!(complaint(result).starts_with(expected));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_new_output_keeps_the_links_and_permissions_of_the_old() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let real = folder.write("real", "previous");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o440)).unwrap();
    symlink(&real, folder.path("link")).unwrap();

    let (_, job) = job(folder.path("link"));
    job.run().await.unwrap();
    assert_eq!(folder.read("real"), "1\n2\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[tokio::test]
async fn an_item_that_is_none_is_not_written_as_a_record() {
    use steadline_connectors::{broker::Message, csv, jsonl};

    let folder = Folder::new();
    let (items, out) = (|| Pipeline::iter([None, Some((2,))]), folder.path("out"));
    let table = csv::Writer::new(&out, csv::Audience::Program).columns(["n"]);
    for job in [items().to(jsonl::sink(&out)), items().to(table.sink())] {
        let error = job.run().await.unwrap_err().to_string();
        assert!(error.contains("`.flatten()`"), "{error}");
    }
    let error = Message::json(&None::<u32>).unwrap_err();
    assert!(error.to_string().contains("`.flatten()`"), "{error}");

    items().flatten().to(jsonl::sink(&out)).run().await.unwrap();
    assert_eq!(folder.read("out"), "[2]\n");
    let nulls = Pipeline::iter([serde_json::Value::Null]);
    nulls.to(jsonl::sink(&out)).run().await.unwrap();
    assert_eq!(folder.read("out"), "null\n");
}

#[tokio::test]
async fn an_item_that_cannot_be_written_ends_the_file_unless_it_is_set_aside() {
    let (folder, items) = (Folder::new(), [1.5, f64::NAN, 2.5]);
    let sink = |name| jsonl::append(folder.path(name));
    let error = Pipeline::iter(items)
        .to(sink("fails"))
        .run()
        .await
        .unwrap_err();
    assert_eq!((error.index(), &*folder.read("fails")), (Some(1), "1.5\n"));

    let skips = sink("skips").on_item_failure(steadline::OnItemFailure::Skip);
    Pipeline::iter(items).to(skips).run().await.unwrap();
    assert_eq!(folder.read("skips"), "1.5\n2.5\n");
}
