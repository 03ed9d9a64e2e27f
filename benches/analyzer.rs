//! Times `cargo steadline check`, from start to exit, on generated packages of growing size.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

const MANIFEST: &str =
    "[workspace]\n[package]\nname = \"generated\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/..");
const LINES_PER_FILE: usize = 500;
const ROUNDS: usize = 3;

/// A node and its helpers. Every function is reachable from a node, which is the worst case.
const UNIT: &str = r#"
/// What one order costs.
#[derive(Debug, Clone)]
pub struct Quote@ {
    pub cents: u64,
    pub lines: Vec<(String, u32)>,
}

#[transform(item_retry = 5, timeout = "2s", concurrency = 8)]
async fn price@(order: &Order, rates: &Rates) -> anyhow::Result<Quote@> {
    let rate = rates.lookup(&order.currency).await?;
    let quote = total@(order, rate)?;
    tracing::debug!("priced {} lines", quote.lines.len());
    Ok(quote)
}

fn total@(order: &Order, rate: f64) -> anyhow::Result<Quote@> {
    let mut quote = Quote@ { cents: 0, lines: Vec::new() };
    for line in order.lines.iter().filter(|line| line.count > 0) {
        match line.discount {
            Some(share) if share < 1.0 => quote.add(line, rate * share),
            Some(share) => anyhow::bail!("a discount of {share} is too large"),
            None => quote.add(line, rate),
        }
    }
    Ok(quote)
}

impl Quote@ {
    fn add(&mut self, line: &Line, rate: f64) {
        self.cents += (f64::from(line.count) * line.price * rate).round() as u64;
        self.lines.push((line.name.clone(), line.count));
    }
}
"#;

/// One finding in each file, so that a run which checked nothing cannot pass for a fast one.
const HEADER: &str = "use steadline::{sink, transform};
#[sink] async fn store(row: &Row) { save(row) }
fn save(row: &Row) { std::fs::write(PATH, row).unwrap() }
";

fn main() -> io::Result<()> {
    let build = ["build", "--release", "-p", "cargo-steadline"];
    assert!(Command::new(env!("CARGO")).args(build).status()?.success());
    for lines in [100_000, 1_000_000] {
        let package = tempfile::tempdir()?;
        let files = lines / LINES_PER_FILE;
        generate(package.path(), files)?;
        let mut times = (0..ROUNDS)
            .map(|_| check(package.path(), files))
            .collect::<io::Result<Vec<_>>>()?;
        times.sort();
        let median = times[ROUNDS / 2];
        println!(
            "{lines:>9} lines: {median:.2?}, {:.2?} a line",
            median / lines as u32
        );
    }
    Ok(())
}

fn generate(package: &Path, files: usize) -> io::Result<()> {
    let units = (LINES_PER_FILE - HEADER.lines().count()).div_ceil(UNIT.lines().count());
    let body: String = (0..units)
        .map(|unit| UNIT.replace('@', &unit.to_string()))
        .collect();
    fs::create_dir(package.join("src"))?;
    let mut root = String::new();
    for file in 0..files {
        fs::write(
            package.join(format!("src/m{file}.rs")),
            [HEADER, &body].concat(),
        )?;
        writeln!(root, "mod m{file};").map_err(io::Error::other)?;
    }
    fs::write(package.join("src/lib.rs"), root)?;
    fs::write(package.join("Cargo.toml"), MANIFEST)
}

fn check(package: &Path, findings: usize) -> io::Result<Duration> {
    let mut command = Command::new(Path::new(TARGET).join("release/cargo-steadline"));
    command.args(["steadline", "check"]).current_dir(package);
    let start = Instant::now();
    let output = command.output()?;
    let elapsed = start.elapsed();
    let summary = format!("0 errors, {findings} warnings\n");
    assert!(
        output.stdout.ends_with(summary.as_bytes()),
        "expected {summary}"
    );
    Ok(elapsed)
}
