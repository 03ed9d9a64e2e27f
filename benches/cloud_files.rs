//! Each format, compression and place as a sink and as a source, beside its drivers alone.
//!
//!     benches/run cloud_files
//!
//! Add `WORD` for the rows whose names contain it, such as `"GCS, source"`, and `--quick` to leave
//! out the run at ten times the size. Each run is a process of its own, and the two sides take turns.
//! Times are medians. CPU time and memory are known only on Linux.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cloud_files/server.rs"]
mod server;

use std::env;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use arrow_schema::FieldRef;
use bytes::Buf;
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_arrow::schema::{SchemaLike, TracingOptions};
use steadline::Pipeline;
use steadline_connectors::files::{Location, Parts};
use steadline_connectors::jsonl::{self, JsonLines};
use steadline_connectors::parquet as columns;

use crate::server::Service;

const ROWS: u64 = 2_000_000;
const TURNS: usize = 5;
/// The drivers write parts too, of about the size that the sink's have.
const PART_ROWS: u64 = 250_000;

#[derive(Serialize, Deserialize)]
struct Flight {
    id: u64,
    origin: String,
    destination: String,
    km: f64,
    remark: Option<String>,
}

fn flight(id: u64) -> Flight {
    const AIRPORTS: [&str; 5] = ["ATL", "DEN", "JFK", "LAX", "ORD"];
    let mut random = fastrand::Rng::with_seed(id);
    let [origin, destination] = [(); 2].map(|()| AIRPORTS[random.usize(..5)].to_owned());
    Flight {
        id,
        origin,
        destination,
        km: f64::from(random.u16(1000..50_000)) / 10.0,
        remark: (random.bool()).then(|| (0..40).map(|_| random.lowercase()).collect()),
    }
}

#[derive(Clone, Copy)]
enum Case {
    Gzip,
    Zstd,
    Parquet,
    Bucket(Service),
}

const CASES: [(&str, Case); 6] = [
    ("JSON Lines, gzip", Case::Gzip),
    ("JSON Lines, zstd", Case::Zstd),
    ("Parquet", Case::Parquet),
    ("JSON Lines, S3", Case::Bucket(Service::S3)),
    ("JSON Lines, GCS", Case::Bucket(Service::Gcs)),
    ("JSON Lines, Azure", Case::Bucket(Service::Azure)),
];

fn location(case: Case, folder: &str) -> Location {
    match case {
        Case::Bucket(service) => service.bucket().path(folder),
        _ => folder.into(),
    }
}

async fn job_writes(case: Case, folder: &str, rows: u64) -> Result<()> {
    let (flights, folder) = (
        Pipeline::iter((0..rows).map(flight)),
        location(case, folder),
    );
    let lines = Parts::new(folder.clone(), JsonLines::new());
    let job = match case {
        Case::Gzip => flights.to(lines.gzip().sink()),
        Case::Zstd => flights.to(lines.zstd().sink()),
        Case::Parquet => flights.to(columns::sink(folder)),
        Case::Bucket(_) => flights.to(lines.sink()),
    };
    Ok(job.run().await.map(drop)?)
}

async fn job_reads(case: Case, folder: &str) -> Result<u64> {
    let source = match case {
        Case::Parquet => columns::source::<Flight>(location(case, folder)),
        _ => jsonl::source::<Flight>(location(case, folder)),
    };
    let report = Pipeline::new(source).discard().run().await?;
    Ok(report.nodes()[0].delivered)
}

fn write_lines<W: Write>(out: W, first: u64) -> Result<W> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    for flight in (first..first + PART_ROWS).map(flight) {
        serde_json::to_writer(&mut out, &flight)?;
        out.write_all(b"\n")?;
    }
    Ok(out.into_inner().map_err(|it| it.into_error())?)
}

fn read_lines(text: impl Read) -> Result<u64> {
    let (mut text, mut line, mut rows) = (BufReader::with_capacity(64 << 10, text), Vec::new(), 0);
    while text.read_until(b'\n', &mut line)? > 0 {
        black_box(serde_json::from_slice::<Flight>(&line)?);
        line.clear();
        rows += 1;
    }
    Ok(rows)
}

/// One part is uploaded while the next is encoded.
async fn driver_writes(case: Case, folder: &str, rows: u64) -> Result<()> {
    let parts = (0..rows).step_by(PART_ROWS as usize);
    if let Case::Bucket(service) = case {
        let (driver, mut upload) = (std::sync::Arc::new(service.driver()), None);
        for first in parts {
            let (bytes, driver) = (write_lines(Vec::new(), first)?, driver.clone());
            let path = format!("{folder}/{first}").into();
            let next = tokio::spawn(async move { driver.put(&path, bytes.into()).await });
            if let Some(earlier) = upload.replace(next) {
                earlier.await??;
            }
        }
        return Ok(upload.expect("there is a part").await?.map(drop)?);
    }
    fs::create_dir(folder)?;
    let fields = Vec::<FieldRef>::from_type::<Flight>(TracingOptions::default())?;
    for first in parts {
        let file = File::create(format!("{folder}/{first}"))?;
        match case {
            Case::Gzip => drop(
                write_lines(
                    flate2::write::GzEncoder::new(&file, Default::default()),
                    first,
                )?
                .finish()?,
            ),
            Case::Zstd => drop(write_lines(zstd::Encoder::new(&file, 0)?, first)?.finish()?),
            _ => {
                let snappy = WriterProperties::builder().set_compression(Compression::SNAPPY);
                let schema = arrow_schema::Schema::new(fields.clone()).into();
                let mut out = ArrowWriter::try_new(&file, schema, Some(snappy.build()))?;
                for first in (first..first + PART_ROWS).step_by(5000) {
                    let flights = Vec::from_iter((first..first + 5000).map(flight));
                    out.write(&serde_arrow::to_record_batch(&fields, &flights)?)?;
                }
                out.close()?;
            }
        }
        file.sync_all()?;
    }
    Ok(())
}

/// One part is downloaded while the one before it is parsed.
async fn driver_reads(case: Case, folder: &str) -> Result<u64> {
    let mut rows = 0;
    if let Case::Bucket(service) = case {
        let driver = std::sync::Arc::new(service.driver());
        let fetch = |part: object_store::Result<object_store::ObjectMeta>| {
            let driver = driver.clone();
            tokio::spawn(async move { driver.get(&part?.location).await?.bytes().await })
        };
        let mut parts = driver.list(Some(&folder.into())).map(fetch).buffered(2);
        while let Some(bytes) = parts.try_next().await? {
            rows += read_lines(bytes?.reader())?;
        }
        return Ok(rows);
    }
    for entry in fs::read_dir(folder)? {
        let file = File::open(entry?.path())?;
        match case {
            Case::Gzip => rows += read_lines(flate2::read::MultiGzDecoder::new(file))?,
            Case::Zstd => rows += read_lines(zstd::Decoder::new(file)?)?,
            _ => {
                for batch in ParquetRecordBatchReaderBuilder::try_new(file)?.build()? {
                    let flights: Vec<Flight> = serde_arrow::from_record_batch(&batch?)?;
                    rows += black_box(flights).len() as u64;
                }
            }
        }
    }
    Ok(rows)
}

/// Seconds, seconds of CPU time, and peak MiB.
type Measured = [f64; 3];

#[tokio::main]
async fn measure_here(case: Case, side: &str, folder: &str, rows: u64) -> Result<Measured> {
    let start = Instant::now();
    match side {
        "driver writes" => driver_writes(case, folder, rows).await?,
        "job writes" => job_writes(case, folder, rows).await?,
        "driver reads" => ensure!(driver_reads(case, folder).await? == rows),
        _ => ensure!(job_reads(case, folder).await? == rows),
    }
    let seconds = start.elapsed().as_secs_f64();
    let [stat, status] = ["stat", "status"]
        .map(|it| fs::read_to_string(format!("/proc/self/{it}")).unwrap_or_default());
    let ticks = stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>);
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak_kib = peak.and_then(|it| it.trim_end_matches("kB").trim().parse().ok());
    Ok([
        seconds,
        ticks.sum::<f64>() / 100.0,
        peak_kib.unwrap_or(0.0) / 1024.0,
    ])
}

fn measure(case: usize, side: &str, folder: &str, rows: u64) -> Result<Measured> {
    let words = ["--run", &case.to_string(), side, folder, &rows.to_string()].map(String::from);
    let child = Command::new(env::current_exe()?).args(words).output()?;
    ensure!(child.status.success(), String::from_utf8(child.stderr)?);
    Ok(serde_json::from_slice(&child.stdout)?)
}

#[tokio::main]
async fn remove(case: Case, folder: &str) -> Result<()> {
    let Case::Bucket(service) = case else {
        return Ok(fs::remove_dir_all(folder)?);
    };
    let driver = service.driver();
    let parts = driver.list(Some(&folder.into()));
    Ok(parts
        .try_for_each(async |it| driver.delete(&it.location).await)
        .await?)
}

fn median(mut runs: Vec<Measured>) -> Measured {
    [0, 1, 2].map(|figure| {
        runs.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        runs[runs.len() / 2][figure]
    })
}

/// The job's figures and the drivers', and the job's peak MiB at ten times the size.
fn compare(number: usize, verb: &str, is_quick: bool) -> Result<([Measured; 2], Option<f64>)> {
    let (case, folder) = (CASES[number].1, &format!("{:x}", fastrand::u64(..)));
    let turns = |sides: &[&str], count, rows| -> Result<Vec<Measured>> {
        let mut runs = vec![Vec::new(); sides.len()];
        if verb == "reads" {
            measure(number, "job writes", folder, rows)?;
        }
        for _ in 0..count {
            for (side, runs) in sides.iter().zip(&mut runs).rev() {
                runs.push(measure(number, &format!("{side} {verb}"), folder, rows)?);
                if verb == "writes" {
                    remove(case, folder)?;
                }
            }
        }
        if verb == "reads" {
            remove(case, folder)?;
        }
        Ok(runs.into_iter().map(median).collect())
    };
    let usual = turns(&["job", "driver"], TURNS, ROWS)?;
    let large = (!is_quick).then(|| turns(&["job"], 1, 10 * ROWS));
    Ok(([usual[0], usual[1]], large.transpose()?.map(|it| it[0][2])))
}

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [_, case, side, folder, rows] = &words[..] {
        let measured = measure_here(CASES[case.parse::<usize>()?].1, side, folder, rows.parse()?)?;
        println!("{measured:?}");
        return Ok(());
    }
    let home = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR")))?;
    env::set_current_dir(&home)?;
    println!(
        "{:<26} {:>8} {:>8} {:>6} {:>9} {:>8} {:>9}",
        "", "job s", "driver s", "ratio", "CPU ratio", "job MiB", "at 10×"
    );
    let is_quick = words.iter().any(|it| it == "--quick");
    let word = words.iter().find(|it| *it != "--quick");
    for (number, (name, _)) in CASES.into_iter().enumerate() {
        for (node, verb) in [("sink", "writes"), ("source", "reads")] {
            let name = format!("{name}, {node}");
            if word.is_some_and(|word| !name.contains(word)) {
                continue;
            }
            let ([[job, job_cpu, peak], [driver, driver_cpu, _]], large) =
                compare(number, verb, is_quick)?;
            let (ratio, cpu) = (job / driver, job_cpu / driver_cpu);
            let large = large.map(|it| format!("{it:.0}")).unwrap_or_default();
            println!(
                "{name:<26} {job:>8.2} {driver:>8.2} {ratio:>6.2} {cpu:>9.2} {peak:>8.0} {large:>9}"
            );
        }
    }
    Ok(())
}
