//! A folder of parts as a sink, and compressed files as sinks that resume.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Serialize, Serializer, ser};
use steadline::checkpoint::Checkpoint;
use steadline::{Job, Mark, OnItemFailure, Pipeline, transform};
use steadline_connectors::conformance::{BATCH, Backend, Fault, Readable, Row, Writable, suite};
use steadline_connectors::csv::{self, Audience, Csv};
use steadline_connectors::files::Parts;
use steadline_connectors::jsonl::{self, JsonLines};

use crate::compression::{gzip, unpacked};
use crate::support::{Folder, Sale, as_lines, chain, complaint, fail_at, sales};

/// The text of each file, drafts included, in the order of their names.
fn texts(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|it| unpacked(it)).collect()
}

fn lines(folder: &Folder) -> Parts<JsonLines> {
    Parts::new(folder.path("out"), JsonLines::new())
}

#[tokio::test]
async fn each_part_is_a_whole_file_and_they_sort_in_order() {
    let folder = Folder::new();
    let parts = Parts::new(
        folder.path("a/b"),
        Csv::new(Audience::Program).delimiter(b';'),
    );
    let sink = parts.zstd().sink().batch(2);
    Pipeline::iter(sales(0..3)).to(sink).run().await.unwrap();
    assert_eq!(
        texts(&folder.path("a/b")),
        [
            "city;unit_count\nMalmö;0\nMalmö;1\n",
            "city;unit_count\nMalmö;2\n"
        ]
    );
    let back = Pipeline::new(csv::source::<Sale>(folder.path("a/*/part-*.csv.zst")));
    assert_eq!(back.collect().await.unwrap(), sales(0..3));
}

#[tokio::test]
async fn a_part_ends_at_about_its_size() {
    let folder = Folder::new();
    let items = (0..1000).map(|_| "x".repeat(997));
    let sink = lines(&folder).part_size(100_000).sink();
    Pipeline::iter(items).to(sink).run().await.unwrap();
    let sizes = Vec::from_iter(texts(&folder.path("out")).iter().map(String::len));
    let is_near = |size: &usize| (99_000..103_000).contains(size);
    assert!(
        sizes.len() == 10 && sizes[..9].iter().all(is_near),
        "{sizes:?}"
    );
}

#[tokio::test]
async fn a_folder_with_the_parts_of_another_job_is_refused_unless_they_are_added_to() {
    let folder = Folder::new();
    let run = |parts: Parts<_>, numbers| Pipeline::iter(sales(numbers)).to(parts.sink()).run();
    run(lines(&folder), 0..1).await.unwrap();
    assert!(complaint(run(lines(&folder), 1..2).await).contains("set `append`"));
    run(lines(&folder).append(), 2..3).await.unwrap();
    let mut found = texts(&folder.path("out"));
    found.sort();
    assert_eq!(found, [as_lines(&sales(0..1)), as_lines(&sales(2..3))]);
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_anything_is_read() {
    let folder = Folder::new();
    let url = Parts::new("s3://exports/out", JsonLines::new());
    let in_a_file = Parts::new(folder.write("file", "").join("out"), JsonLines::new());
    for (parts, words) in [
        (lines(&folder).part_size(0), "`part_size` must be"),
        (url, "cannot be a URL"),
        (in_a_file, "Not a directory"),
    ] {
        let job = Pipeline::iter(sales(0..1)).to(parts.sink());
        let error = job.run().await.unwrap_err();
        assert!(chain(&error).contains(words), "{error}");
        assert!(error.report().nodes().iter().all(|it| it.read == 0));
    }
}

/// Sales overtake each other, and none or two may come of one.
#[transform(concurrency = 8, ordered = false)]
async fn shuffle(sale: Sale, fails_at: u32) -> io::Result<Vec<Sale>> {
    let count = sale.unit_count;
    tokio::time::sleep(Duration::from_millis(u64::from(count * 7 % 5))).await;
    if count == fails_at {
        Err(io::Error::other("stop here")).fatal()?;
    }
    Ok(vec![sale; count as usize % 3])
}

#[tokio::test]
async fn items_that_are_out_of_order_or_flattened_are_written_once() {
    let ends: [fn(Pipeline<Sale>, &Folder) -> Job; 3] = [
        |sales, folder| sales.to(lines(folder).sink().batch(7)),
        |sales, folder| sales.to(lines(folder).gzip().sink().batch(7).concurrency(3)),
        |sales, folder| sales.to(jsonl::sink(folder.path("out/all.zst")).batch(7)),
    ];
    for end in ends {
        let folder = Folder::new();
        folder.write("in", as_lines(&sales(0..400)));
        fs::create_dir(folder.path("out")).unwrap();
        for fails_at in [50, 51, 170, 300, 399, 400] {
            let sales =
                Pipeline::new(jsonl::source::<Sale>(folder.path("in"))).then(shuffle(fails_at));
            let saves = Checkpoint::new(folder.path("checkpoint")).every(Duration::from_millis(2));
            let ended = end(sales.flatten(), &folder).checkpoint(saves).run().await;
            assert_eq!(ended.is_ok(), fails_at == 400, "{ended:?}");
        }
        let mut counts = BTreeMap::new();
        for line in texts(&folder.path("out")).concat().lines() {
            let sale: Sale = serde_json::from_str(line).unwrap();
            *counts.entry(sale.unit_count).or_insert(0) += 1;
        }
        let expected = (0..400).map(|it| (it, it % 3)).filter(|it| it.1 > 0);
        assert_eq!(counts, expected.collect());
    }
}

#[tokio::test]
async fn an_older_checkpoint_takes_back_what_came_after_it_and_no_other_jobs_part() {
    let folder = Folder::new();
    folder.write("in", as_lines(&sales(0..100)));
    folder.write(
        "out/part-000000000000-000000000099-000-000000.jsonl",
        "other\n",
    );
    let run = |count| {
        let sales = Pipeline::new(jsonl::source::<Sale>(folder.path("in"))).then(fail_at(count));
        let job = sales.to(lines(&folder).append().sink().batch(10));
        job.checkpoint(folder.path("checkpoint")).run()
    };
    run(35).await.unwrap_err();
    let older = folder.read("checkpoint");
    run(75).await.unwrap_err();
    run(100).await.unwrap();
    folder.write("checkpoint", older);
    run(100).await.unwrap();
    let expected = "other\n".to_owned() + &as_lines(&sales(0..100));
    assert_eq!(texts(&folder.path("out")).concat(), expected);
}

#[tokio::test]
async fn a_resume_is_refused_if_the_parts_before_its_checkpoint_are_gone() {
    let folder = Folder::new();
    folder.write("in", as_lines(&sales(0..100)));
    let run = |count| {
        let sales = Pipeline::new(jsonl::source::<Sale>(folder.path("in"))).then(fail_at(count));
        let job = sales.to(lines(&folder).sink().batch(10));
        job.checkpoint(folder.path("checkpoint")).run()
    };
    run(35).await.unwrap_err();
    fs::rename(folder.path("out"), folder.path("away")).unwrap();
    assert!(complaint(run(100).await).contains("has lost parts"));

    fs::rename(folder.path("away"), folder.path("out")).unwrap();
    run(100).await.unwrap();
    let found = texts(&folder.path("out")).concat();
    assert_eq!(found, as_lines(&sales(0..100)));
}

/// A row, unless it is bad.
struct Checked(Row);

impl Serialize for Checked {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.is_bad() {
            true => Err(ser::Error::custom("it is bad")),
            false => self.0.serialize(out),
        }
    }
}

/// A folder on this machine, which has no server to fail.
struct Disk<const IS_PARTS: bool>(Folder);

mod in_a_folder {
    use super::*;

    suite!(sink for Disk<true>: undisturbed, bad_row, kills);
    suite!(source for Disk<true>: undisturbed, bad_row, kills);
}

mod in_one_gzip_file {
    use super::*;

    suite!(sink for Disk<false>: undisturbed, bad_row, kills);
}

impl<const IS_PARTS: bool> Backend for Disk<IS_PARTS> {
    async fn create() -> Self {
        Self(Folder::new())
    }

    fn address(&self) -> String {
        self.0.path("").into_os_string().into_string().unwrap()
    }

    async fn set_fault(&self, _: Option<Fault>) {
        unreachable!("no check that is run has a fault");
    }

    async fn faults_met(&self) -> Option<usize> {
        None
    }
}

impl<const IS_PARTS: bool> Writable for Disk<IS_PARTS> {
    fn write(rows: Pipeline<Row>, address: &str, _: Option<u32>) -> Job {
        let (rows, skip) = (rows.map(Checked), OnItemFailure::Skip);
        if IS_PARTS {
            let parts = Parts::new(address, JsonLines::new()).zstd();
            return rows.to(parts.sink().batch(BATCH).on_item_failure(skip));
        }
        let sink = jsonl::sink(Path::new(address).join("rows.jsonl.gz"));
        rows.to(sink.batch(BATCH).on_item_failure(skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let text = texts(&self.0.path("")).concat();
        (text.lines().map(|it| serde_json::from_str(it).unwrap())).collect()
    }
}

impl Readable for Disk<true> {
    fn read(address: &str, _: Option<u32>) -> Pipeline<Row> {
        Pipeline::new(jsonl::source(address).on_item_failure(OnItemFailure::Skip))
    }

    async fn fill(&self, rows: &[Row]) {
        let line = |row: &Row| serde_json::to_string(&Checked(row.clone())).unwrap_or("{".into());
        for (number, rows) in rows.chunks(BATCH).enumerate() {
            let text = Vec::from_iter(rows.iter().map(line)).join("\n");
            self.0.write(&format!("{number:04}.jsonl.gz"), gzip(text));
        }
    }
}
