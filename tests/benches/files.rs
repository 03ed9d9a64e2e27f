//! CSV to JSON Lines: a job with a checkpoint, beside a plain csv and serde_json loop.
//!
//! Each run is a process of its own, so that its peak memory is its own. Both sides sync their
//! output. Times are medians. Memory is the highest peak, and is known only on Linux.
//!
//!     cargo bench --bench files

use std::env;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use steadline::Pipeline;
use steadline_connectors::jsonl;

const ROUNDS: usize = 3;

#[derive(Deserialize, Serialize)]
struct Flight {
    id: u64,
    origin: String,
    destination: String,
    km: f64,
}

#[tokio::main]
async fn job(folder: &Path) -> Result<()> {
    Pipeline::new(steadline_connectors::csv::source::<Flight>(
        folder.join("in.csv"),
    ))
    .to(jsonl::sink(folder.join("out.jsonl")))
    .checkpoint(folder.join("checkpoint"))
    .run()
    .await?;
    Ok(())
}

fn plain_loop(folder: &Path) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, File::create(folder.join("out.jsonl"))?);
    for flight in csv::Reader::from_path(folder.join("in.csv"))?.deserialize::<Flight>() {
        serde_json::to_writer(&mut out, &flight?)?;
        out.write_all(b"\n")?;
    }
    Ok(out.into_inner()?.sync_all()?)
}

/// Writes the input, and returns how long the output must be.
fn write_input(folder: &Path, rows: u64) -> Result<u64> {
    const AIRPORTS: [&str; 5] = ["ATL", "DEN", "JFK", "LAX", "ORD"];
    const SYNTAX: u64 = r#"{"id":,"origin":"","destination":"","km":}"#.len() as u64;
    let mut out = BufWriter::new(File::create(folder.join("in.csv"))?);
    let mut random = fastrand::Rng::with_seed(1);
    let header = "id,origin,destination,km\n";
    out.write_all(header.as_bytes())?;
    for id in 10_000_000..10_000_000 + rows {
        let [from, to] = [(); 2].map(|()| AIRPORTS[random.usize(..AIRPORTS.len())]);
        writeln!(
            out,
            "{id},{from},{to},{}.{}",
            random.u16(100..5000),
            random.u8(1..10)
        )?;
    }
    let file = out.into_inner()?;
    file.sync_all()?;
    Ok(file.metadata()?.len() - header.len() as u64 + rows * (SYNTAX - 3))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Measured {
    seconds: f64,
    peak_mib: Option<f64>,
}

fn measure_here(side: &str, folder: &Path) -> Result<Measured> {
    let start = Instant::now();
    match side {
        "job" => job(folder)?,
        _ => plain_loop(folder)?,
    }
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak_kib = peak.and_then(|it| it.trim_end_matches("kB").trim().parse::<f64>().ok());
    let peak_mib = peak_kib.map(|it| it / 1024.0);
    Ok(Measured { seconds, peak_mib })
}

fn measure(side: &str, folder: &Path, length: u64) -> Result<Measured> {
    let mut child = Command::new(env::current_exe()?);
    let child = child.args(["--side", side]).arg(folder).output()?;
    ensure!(child.status.success(), String::from_utf8(child.stderr)?);
    ensure!(fs::metadata(folder.join("out.jsonl"))?.len() == length);
    fs::remove_file(folder.join("out.jsonl"))?;
    if side == "job" {
        fs::remove_file(folder.join("checkpoint"))?;
    }
    Ok(serde_json::from_slice(&child.stdout)?)
}

fn main() -> Result<()> {
    if let [_, flag, side, folder] = &env::args().collect::<Vec<_>>()[..]
        && flag == "--side"
    {
        println!(
            "{}",
            serde_json::to_string(&measure_here(side, folder.as_ref())?)?
        );
        return Ok(());
    }

    println!(
        "{:>10}  {:<5} {:>8} {:>10} {:>9}",
        "rows", "", "seconds", "rows/s", "peak MiB"
    );
    let mut job_seconds = Vec::new();
    for rows in [1_000_000, 10_000_000] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let length = write_input(folder.path(), rows)?;
        let mut sides = [("loop", Vec::new()), ("job", Vec::new())];
        for _ in 0..ROUNDS {
            for (side, runs) in &mut sides {
                runs.push(measure(side, folder.path(), length)?);
            }
        }
        for (side, mut runs) in sides {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let seconds = runs[ROUNDS / 2].seconds;
            let peak = runs.iter().filter_map(|run| run.peak_mib).reduce(f64::max);
            let peak = peak.map_or("?".to_owned(), |it| format!("{it:.1}"));
            let rate = rows as f64 / seconds;
            println!("{rows:>10}  {side:<5} {seconds:>8.2} {rate:>10.0} {peak:>9}");
            job_seconds.extend((side == "job").then_some(seconds));
        }
    }
    println!(
        "ten times the rows take the job {:.1} times as long",
        job_seconds[1] / job_seconds[0]
    );
    Ok(())
}
