//! What Steadline adds to the time of a build. `benches/run builds` prints it.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 3;
const NODES: usize = 200;
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

const COMMON: &str = r#"
anyhow = "1"
tokio = { version = "1", features = ["macros", "rt-multi-thread", "time"] }
"#;

const PEERS: &str = r#"
backon = "1"
failsafe = "1"
futures = "0.3"
"#;

/// The README's program, as it would be written with the peers.
const GLUE: &str = r#"
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use failsafe::futures::CircuitBreaker;
use futures::{StreamExt, stream};

async fn price(order: u32) -> anyhow::Result<u32> {
    anyhow::ensure!(order != 7, "no such product");
    Ok(order * 100)
}

#[tokio::main]
async fn main() {
    let breaker = &failsafe::Config::new().build();
    let priced = stream::iter(1..=10).map(|order| async move {
        let attempt = || breaker.call(tokio::time::timeout(Duration::from_secs(2), price(order)));
        let result = attempt.retry(ExponentialBuilder::default()).await;
        result.inspect_err(|error| println!("order {order} needs a look: {error}")).ok()?.ok()
    });
    let batches = priced.buffered(32).filter_map(async |price| price).chunks(500);
    batches.for_each(async |prices| println!("stored {prices:?}")).await;
}
"#;

/// Taken in turn, so that no one form decides the figure.
const FUNCTIONS: [(&str, &str); 4] = [
    (
        "#[transform]",
        "async fn @(item: &u64) -> anyhow::Result<u64> { Ok(item + 1) }",
    ),
    (
        r#"#[transform(item_retry = 5, timeout = "2s", concurrency = 8, circuit_breaker)]"#,
        "async fn @(item: &u64, step: &u64) -> std::io::Result<u64> { Ok(item + step) }",
    ),
    ("#[transform]", "fn @(item: u64) -> u64 { item + 1 }"),
    (
        "#[sink(batch = 100)]",
        "async fn @(items: &[u64]) -> anyhow::Result<()> { Ok(println!(\"{items:?}\")) }",
    ),
];

fn main() {
    let ours = format!("steadline = {{ path = {:?} }}", format!("{ROOT}/runtime"));
    let (nodes, plain) = (functions(true), functions(false));
    let checked = [("nodes", nodes), ("plain", plain)].map(|(name, it)| package(name, &ours, &it));
    let [nodes, plain] = medians(&checked, &["clean", "-p", "timed"], "check");
    let each = (nodes - plain) * 1e3 / NODES as f64;
    println!("`cargo check`: {NODES} nodes {nodes:.2} s, plain {plain:.2} s, {each:.1} ms a node");

    let readme = include_str!("../README.md").split("```rust").nth(1);
    let program = readme.and_then(|rest| rest.split("```").next());
    let program = program.expect("the README has a program");
    let built = [
        package("readme", &ours, program),
        package("glue", PEERS, GLUE),
    ];
    let [ours, peers] = medians(&built, &["clean"], "build");
    let ratio = ours / peers;
    println!(
        "a clean build: the README's program {ours:.1} s, the peers' {peers:.1} s, {ratio:.2}×"
    );
}

fn functions(annotated: bool) -> String {
    let mut code =
        String::from("#![allow(unused)]\nuse steadline::{sink, transform};\nfn main() {}\n");
    for (number, (attribute, function)) in (0..NODES).zip(FUNCTIONS.iter().cycle()) {
        let attribute = if annotated { attribute } else { "" };
        let function = function.replace('@', &format!("node_{number}"));
        writeln!(code, "{attribute}\n{function}").expect("a string takes it");
    }
    code
}

fn package(name: &str, dependencies: &str, main: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let manifest = format!(
        "[workspace]\n[package]\nname = \"timed\"\nedition = \"2024\"\n[dependencies]{COMMON}{dependencies}"
    );
    fs::create_dir_all(folder.join("src"))
        .and_then(|()| fs::write(folder.join("Cargo.toml"), manifest))
        .and_then(|()| fs::write(folder.join("src/main.rs"), main))
        .and_then(|()| fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")))
        .expect("the package is written");
    cargo(&folder, &["fetch"]);
    folder
}

/// The packages take turns. Each is `reset`, and then `command` is timed.
fn medians(packages: &[PathBuf; 2], reset: &[&str], command: &str) -> [f64; 2] {
    let mut times = [[0.0; ROUNDS]; 2];
    for round in 0..ROUNDS {
        for (package, times) in packages.iter().zip(&mut times) {
            cargo(package, reset);
            times[round] = cargo(package, &[command]);
        }
    }
    // The first check also builds the dependencies, which the median leaves out.
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}

fn cargo(package: &Path, arguments: &[&str]) -> f64 {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments).current_dir(package);
    command.env("CARGO_TARGET_DIR", package.join("target"));
    let start = Instant::now();
    let output = command.output().expect("cargo runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    start.elapsed().as_secs_f64()
}
