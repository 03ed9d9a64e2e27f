//! CSV to JSON Lines: a job with a checkpoint, beside a plain csv and serde_json loop.
//!
//! Each run is a process of its own, so that its peak memory is its own. Both sides sync their
//! output, which must be the same. Times are medians. Memory is the highest peak, and is known only
//! on Linux.
//!
//!     benches/run files            # add `WORD` for the rows whose names contain it

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use steadline::Pipeline;
use steadline_connectors::jsonl;

trait Row: Serialize + DeserializeOwned + Send + Sync + 'static {
    fn random(id: u64, random: &mut Rng) -> Self;
}

fn word(random: &mut Rng) -> String {
    (0..random.usize(2..12))
        .map(|_| random.lowercase())
        .collect()
}

#[derive(Deserialize, Serialize)]
struct Narrow {
    id: u64,
    origin: String,
    destination: String,
    km: f64,
}

impl Row for Narrow {
    fn random(id: u64, random: &mut Rng) -> Self {
        const AIRPORTS: [&str; 5] = ["ATL", "DEN", "JFK", "LAX", "ORD"];
        let [origin, destination] = [(); 2].map(|()| AIRPORTS[random.usize(..5)].to_owned());
        let km = f64::from(random.u16(1000..50_000)) / 10.0;
        Self {
            id,
            origin,
            destination,
            km,
        }
    }
}

macro_rules! wide {
    ($($text:ident $count:ident $amount:ident,)*) => {
        #[derive(Deserialize, Serialize)]
        struct Wide {
            $($text: String, $count: u32, $amount: Option<f64>,)*
        }

        impl Row for Wide {
            fn random(_: u64, random: &mut Rng) -> Self {
                Self {$(
                    $text: word(random),
                    $count: random.u32(..100_000),
                    $amount: random.bool().then(|| f64::from(random.u16(..)) / 100.0),
                )*}
            }
        }
    };
}

wide! {
    name age height, street number rent, city postcode tax, employer grade salary, bank branch balance,
    product units price, carrier parcels weight, campaign clicks spend, device sessions hours,
    agent calls rating,
}

/// Its text has commas, quotes and line ends, so it is in quotes.
#[derive(Deserialize, Serialize)]
struct Prose {
    id: u64,
    title: String,
    text: String,
}

impl Row for Prose {
    fn random(id: u64, random: &mut Rng) -> Self {
        let mut text = word(random);
        for _ in 0..random.usize(20..250) {
            text += [", ", " é", ".\n", " \""]
                .get(random.usize(..40))
                .unwrap_or(&" ");
            text += &word(random);
        }
        Self {
            id,
            title: word(random),
            text,
        }
    }
}

struct Case {
    name: &'static str,
    rows: u64,
    write_input: fn(&Path, u64) -> Result<()>,
    /// The loop and the job.
    sides: [fn(&Path) -> Result<()>; 2],
}

const CASES: [Case; 6] = [
    case::<Narrow>("narrow, small", 1_000),
    case::<Narrow>("narrow, medium", 100_000),
    case::<Narrow>("narrow, large", 1_000_000),
    case::<Narrow>("narrow, huge", 10_000_000),
    case::<Wide>("wide", 200_000),
    case::<Prose>("prose", 100_000),
];

const fn case<T: Row>(name: &'static str, rows: u64) -> Case {
    Case {
        name,
        rows,
        write_input: write_input::<T>,
        sides: [plain_loop::<T>, job::<T>],
    }
}

#[tokio::main]
async fn job<T: Row>(folder: &Path) -> Result<()> {
    Pipeline::new(steadline_connectors::csv::source::<T>(
        folder.join("in.csv"),
    ))
    .to(jsonl::sink(folder.join("out.jsonl")))
    .checkpoint(folder.join("checkpoint"))
    .run()
    .await?;
    Ok(())
}

fn plain_loop<T: Row>(folder: &Path) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, File::create(folder.join("out.jsonl"))?);
    for row in csv::Reader::from_path(folder.join("in.csv"))?.deserialize::<T>() {
        serde_json::to_writer(&mut out, &row?)?;
        out.write_all(b"\n")?;
    }
    Ok(out.into_inner()?.sync_all()?)
}

fn write_input<T: Row>(folder: &Path, rows: u64) -> Result<()> {
    let mut out = csv::Writer::from_path(folder.join("in.csv"))?;
    let mut random = Rng::with_seed(1);
    for id in 10_000_000..10_000_000 + rows {
        out.serialize(T::random(id, &mut random))?;
    }
    Ok(out.into_inner()?.sync_all()?)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Measured {
    seconds: f64,
    peak_mib: Option<f64>,
}

fn measure_here(side: fn(&Path) -> Result<()>, folder: &Path) -> Result<Measured> {
    let start = Instant::now();
    side(folder)?;
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak_kib = peak.and_then(|it| it.trim_end_matches("kB").trim().parse::<f64>().ok());
    let peak_mib = peak_kib.map(|it| it / 1024.0);
    Ok(Measured { seconds, peak_mib })
}

/// Also gives a digest of the output.
fn measure(case: usize, side: usize, folder: &Path) -> Result<(Measured, u64)> {
    let mut child = Command::new(env::current_exe()?);
    let child = child
        .arg("--run")
        .args([case, side].map(|it| it.to_string()));
    let child = child.arg(folder).output()?;
    ensure!(child.status.success(), String::from_utf8(child.stderr)?);
    let mut output = BufReader::with_capacity(1 << 20, File::open(folder.join("out.jsonl"))?);
    let mut digest = DefaultHasher::new();
    while let block @ [_, ..] = output.fill_buf()? {
        digest.write(block);
        output.consume(output.buffer().len());
    }
    drop(output);
    for name in ["out.jsonl", "checkpoint"].into_iter().take(1 + side) {
        fs::remove_file(folder.join(name))?;
    }
    // Or the next run's first sync would pay for the removal.
    File::open(folder.join("in.csv"))?.sync_all()?;
    Ok((serde_json::from_slice(&child.stdout)?, digest.finish()))
}

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|it| it != "--bench").collect();
    let wanted = match &words[..] {
        [] => "",
        [word] => word,
        [flag, case, side, folder] if flag == "--run" => {
            let side = CASES[case.parse::<usize>()?].sides[side.parse::<usize>()?];
            println!(
                "{}",
                serde_json::to_string(&measure_here(side, folder.as_ref())?)?
            );
            return Ok(());
        }
        _ => bail!("give at most one word"),
    };

    println!(
        "{:<16} {:>9} {:>9} {:>9} {:>10} {:>9}",
        "", "rows", "loop ms", "job ms", "loop / job", "job MiB"
    );
    for (number, case) in CASES
        .iter()
        .enumerate()
        .filter(|(_, it)| it.name.contains(wanted))
    {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        (case.write_input)(folder.path(), case.rows)?;
        let (mut sides, mut expected) = ([Vec::new(), Vec::new()], None);
        for _ in 0..if case.rows > 1_000_000 { 3 } else { 11 } {
            for (side, runs) in sides.iter_mut().enumerate() {
                let (run, digest) = measure(number, side, folder.path())?;
                ensure!(
                    *expected.get_or_insert(digest) == digest,
                    "the outputs differ"
                );
                runs.push(run);
            }
        }
        let peak = sides[1]
            .iter()
            .filter_map(|run| run.peak_mib)
            .reduce(f64::max);
        let peak = peak.map_or("?".to_owned(), |it| format!("{it:.1}"));
        let [plain, job] = sides.map(|mut runs| {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            runs[runs.len() / 2].seconds * 1e3
        });
        let (Case { name, rows, .. }, ratio) = (case, plain / job);
        println!("{name:<16} {rows:>9} {plain:>9.1} {job:>9.1} {ratio:>10.2} {peak:>9}");
    }
    Ok(())
}
