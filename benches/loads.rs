//! A CSV file into JSON Lines, Parquet and PostgreSQL: a job with a checkpoint and its defaults, beside
//! DuckDB and `psql \copy`.
//!
//! Each run is a process of its own. The two sides take turns, and must write the same rows.
//!
//!     benches/run loads [WORD]         # the rows whose names contain it

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;
use std::{env, slice};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use steadline::Pipeline;
use steadline_connectors::postgres::Postgres;
use steadline_connectors::{jsonl, parquet};
use tokio_postgres::types::ToSql;

const ROUNDS: usize = 7;

trait Row<const N: usize>: Serialize + DeserializeOwned + Send + Sync + 'static {
    const COLUMNS: [&str; N];
    const TYPES: [&str; N];

    fn random(id: i64, random: &mut Rng) -> Self;
    fn values(&self) -> [&(dyn ToSql + Sync); N];
}

macro_rules! row {
    ($name:ident, $count:literal, |$id:ident, $random:ident| $($field:ident: $type:ty, $sql:literal = $value:expr;)*) => {
        #[derive(Deserialize, Serialize)]
        struct $name {
            $($field: $type,)*
        }

        impl Row<$count> for $name {
            const COLUMNS: [&str; $count] = [$(stringify!($field)),*];
            const TYPES: [&str; $count] = [$($sql),*];

            fn random($id: i64, $random: &mut Rng) -> Self {
                Self { $($field: $value,)* }
            }

            fn values(&self) -> [&(dyn ToSql + Sync); $count] {
                [$(&self.$field),*]
            }
        }
    };
}

row! { Order, 6, |id, random|
    id: i64, "bigint" = id;
    customer: String, "text" = format!("{} {}", word(random), word(random));
    city: String, "text" = word(&mut Rng::with_seed(random.u64(..500))) + "ville";
    quantity: i32, "integer" = random.i32(1..500);
    price: f64, "float8" = f64::from(random.u32(100..1_000_000)) / 100.0;
    paid: bool, "boolean" = random.bool();
}

// Its text is in quotes, and some cells are empty.
row! { Review, 5, |id, random|
    id: i64, "bigint" = id;
    author: Option<String>, "text" = random.bool().then(|| word(random));
    stars: Option<i32>, "integer" = random.bool().then(|| random.i32(1..=5));
    title: String, "text" = format!("{}, {}", word(random), word(random));
    body: String, "text" = prose(random);
}

fn word(random: &mut Rng) -> String {
    String::from_iter((0..random.usize(3..12)).map(|_| random.lowercase()))
}

fn prose(random: &mut Rng) -> String {
    let mut text = word(random);
    for _ in 0..random.usize(5..100) {
        let marks = [", ", " é", ".\n", " \""];
        text += marks.get(random.usize(..40)).unwrap_or(&" ");
        text += &word(&mut Rng::with_seed(random.u64(..5000)));
    }
    text
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    JsonLines,
    Parquet,
    Postgres,
}

const OUTPUTS: [(&str, Output); 3] = [
    ("JSON Lines", Output::JsonLines),
    ("Parquet", Output::Parquet),
    ("PostgreSQL", Output::Postgres),
];

struct Input {
    name: &'static str,
    rows: i64,
    write: fn(i64) -> Result<String>,
    job: fn(Output) -> Result<()>,
}

const INPUTS: [Input; 3] = [
    input::<Order, _>("orders, large", 3_000_000),
    input::<Order, _>("orders, small", 30_000),
    input::<Review, _>("reviews", 300_000),
];

const fn input<T: Row<N>, const N: usize>(name: &'static str, rows: i64) -> Input {
    Input {
        name,
        rows,
        write: write::<T, N>,
        job: job::<T, N>,
    }
}

/// Gives the columns of a table for the rows.
fn write<T: Row<N>, const N: usize>(rows: i64) -> Result<String> {
    let (mut out, mut random) = (csv::Writer::from_path("in.csv")?, Rng::with_seed(1));
    for id in 0..rows {
        out.serialize(T::random(id, &mut random))?;
    }
    out.into_inner()?.sync_all()?;
    let columns = T::COLUMNS.iter().zip(T::TYPES);
    Ok(Vec::from_iter(columns.map(|(name, type_)| format!("{name} {type_}"))).join(", "))
}

#[tokio::main]
async fn job<T: Row<N>, const N: usize>(output: Output) -> Result<()> {
    let rows = Pipeline::new(steadline_connectors::csv::source::<T>("in.csv"));
    let job = match output {
        Output::JsonLines => rows.to(jsonl::sink("out/rows.jsonl")),
        Output::Parquet => rows.to(parquet::sink("out/parts")),
        Output::Postgres => {
            let db = Postgres::builder(&database()?).build()?;
            rows.to(db.table("loaded").insert(T::COLUMNS, T::values))
        }
    };
    job.checkpoint("out/checkpoint").run().await?;
    Ok(())
}

fn database() -> Result<String> {
    env::var("STEADLINE_POSTGRES_HOME").context("run this through `benches/run`")?;
    Ok(env::var("DATABASE_URL")? + "?sslmode=disable")
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), String::from_utf8(output.stderr)?);
    Ok(String::from_utf8(output.stdout)?)
}

fn duckdb(sql: &str) -> Result<String> {
    run(Command::new("duckdb").args(["-csv", "-c", sql]))
}

fn psql(sql: &[&str]) -> Result<String> {
    let commands = sql.iter().flat_map(|it| ["-c", it]);
    run((Command::new("psql").args(["-XAtq", "-d", &database()?])).args(commands))
}

fn peer(output: Output) -> Result<String> {
    match output {
        Output::JsonLines => duckdb("COPY (FROM 'in.csv') TO 'out/rows.jsonl'"),
        Output::Parquet => duckdb("COPY (FROM 'in.csv') TO 'out/rows.parquet'"),
        Output::Postgres => psql(&[r"\copy loaded FROM 'in.csv' CSV HEADER"]),
    }
}

/// It does not depend on the order of the rows, or on the width of an integer.
fn digest(output: Output) -> Result<String> {
    let of = |files| {
        duckdb(&format!(
            "SELECT count(*), sum(hash(it::text)) FROM '{files}' it"
        ))
    };
    match output {
        Output::JsonLines => of("out/rows.jsonl"),
        Output::Parquet => of("out/**/*.parquet"),
        Output::Postgres => psql(&["SELECT count(*), sum(hashtext(it::text)) FROM loaded it"]),
    }
}

/// Leaves the disk with nothing to write, or the next run would pay for that.
fn clear(output: Output) -> Result<()> {
    if output == Output::Postgres {
        psql(&["TRUNCATE loaded", "CHECKPOINT"])?;
    }
    fs::remove_dir_all("out")?;
    fs::create_dir("out")?;
    Ok(File::open(".")?.sync_all()?)
}

/// The median times of the peer and the job, and the median of their ratios.
fn race(input: &Input, (name, output): (&str, Output)) -> Result<[f64; 3]> {
    let job = || run(Command::new(env::current_exe()?).args(["--job", input.name, name]));
    let (mut figures, mut digests) = ([vec![], vec![], vec![]], Vec::new());
    for round in 0..ROUNDS {
        for (side, times) in figures[..2].iter_mut().enumerate() {
            clear(output)?;
            let start = Instant::now();
            if side == 0 { peer(output) } else { job() }?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
            if round == 0 {
                digests.push(digest(output)?);
            }
        }
        ensure!(digests[0] == digests[1], "the outputs differ: {digests:?}");
        figures[2].push(figures[0][round] / figures[1][round]);
    }
    Ok(figures.map(|mut it| {
        it.sort_by(f64::total_cmp);
        it[ROUNDS / 2]
    }))
}

fn main() -> Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|it| it != "--bench").collect();
    let wanted = match &words[..] {
        [flag, input, output] if flag == "--job" => {
            let input = INPUTS.iter().find(|it| it.name == input);
            let output = OUTPUTS.iter().find(|it| it.0 == output);
            let (input, (_, output)) = input.zip(output).context("there is no such row")?;
            return (input.job)(*output);
        }
        [] => &[],
        [word] => slice::from_ref(word),
        _ => bail!("give at most one word"),
    };

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    env::set_current_dir(&folder)?;
    fs::create_dir("out")?;
    print!("DuckDB {}", run(Command::new("duckdb").arg("--version"))?);
    println!("{:<30}    rows     MB peer ms  job ms  peer / job", "");
    for input in &INPUTS {
        let columns = (input.write)(input.rows)?;
        let create = format!("CREATE TABLE loaded ({columns})");
        psql(&["DROP TABLE IF EXISTS loaded", &create])?;
        let (rows, size) = (input.rows, fs::metadata("in.csv")?.len() as f64 / 1e6);
        for output in OUTPUTS {
            let name = format!("{}, to {}", input.name, output.0);
            if wanted.iter().all(|it| name.contains(it)) {
                let [peer, job, ratio] = race(input, output)?;
                println!("{name:<30} {rows:>7} {size:>6.1} {peer:>7.0} {job:>7.0} {ratio:>11.2}");
            }
        }
    }
    Ok(())
}
