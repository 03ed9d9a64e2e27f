//! The sinks and sources of MongoDB and Cosmos DB beside their bare drivers, and their memory.
//!
//! Each run is a process of its own, which connects, does the work and reports its time, its CPU time
//! and Linux's `VmHWM`. The ways take turns, and figures are medians. Cosmos DB's emulator runs in this
//! first process.
//!
//!     benches/run documents [NAME]

#![allow(dead_code, reason = "the servers' modules are those of the tests")]

#[path = "../tests/documents/cosmos/emulator.rs"]
mod emulator;
#[path = "../tests/documents/mongodb/server.rs"]
mod server;

use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use azure_data_cosmos::options::{MaxItemCountHint, QueryOptions};
use azure_data_cosmos::{AccountReference, CosmosClient, FeedScope, RoutingStrategy};
use futures::{StreamExt, TryStreamExt, stream};
use mongodb::bson::{doc, serialize_to_document};
use mongodb::options::ReplaceOneModel;
use serde::{Deserialize, Serialize};
use steadline::{Failure, Node, Output, Pipeline, Source};
use steadline_connectors::cosmos::Cosmos;
use steadline_connectors::mongodb::MongoDb;
use tokio::process::Command;

/// Each with how many items a run has.
const CASES: [(&str, usize); 7] = [
    ("mongodb insert", 50_000),
    ("mongodb insert with no id", 50_000),
    ("mongodb insert with a checkpoint and no id", 50_000),
    ("mongodb upsert", 10_000),
    ("mongodb scan", 200_000),
    ("cosmos upsert", 5_000),
    ("cosmos query", 10_000),
];
const ROUNDS: usize = 7;
const BATCH: usize = 5_000;
/// It tells a copy of this program what to run.
const RUN: &str = "STEADLINE_BENCH_RUN";

#[derive(Serialize, Deserialize)]
struct Flight {
    #[serde(skip_serializing_if = "Option::is_none")]
    _id: Option<i64>,
    id: String,
    route: String,
    km: f64,
}

struct Numbered<I>(I);

impl<I: Iterator<Item = Flight> + Send + 'static> Source for Numbered<I> {
    type Item = Flight;
    type Raw = String;

    async fn read(&mut self, out: &mut Output<Flight>) -> Result<(), Failure> {
        let mut out = out.positions::<usize>()?;
        for (place, flight) in self.0.by_ref().enumerate() {
            out.send(flight, place).await?;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Run {
    case: String,
    is_bare: bool,
    items: usize,
    address: String,
    database: String,
}

impl Run {
    fn flights(&self) -> impl Iterator<Item = Flight> + use<> {
        let has_id = self.case.starts_with("mongodb") && !self.case.ends_with("no id");
        (0..self.items as i64).map(move |n| Flight {
            _id: has_id.then_some(n),
            id: n.to_string(),
            route: format!("route number {}", n % 5_000),
            km: n as f64 / 7.0,
        })
    }

    async fn through_a_pipeline(&self) -> Result<usize> {
        let mongo = || anyhow::Ok(MongoDb::new(&self.address)?.collection(&self.database, "items"));
        let cosmos = || anyhow::Ok(Cosmos::new(&self.address)?.container("shop", "items"));
        let (flights, folder) = (Pipeline::iter(self.flights()), tempfile::tempdir()?);
        let job = match &*self.case {
            "mongodb upsert" => flights.to(mongo()?.upsert::<Flight>(["_id"])),
            "mongodb scan" => Pipeline::new(mongo()?.scan(doc! {}).source::<Flight>()).discard(),
            "cosmos upsert" => flights.to(cosmos()?.upsert::<Flight>()),
            "cosmos query" => {
                Pipeline::new(cosmos()?.query("SELECT * FROM c").source::<Flight>()).discard()
            }
            case if case.contains("checkpoint") => {
                let numbered = Pipeline::new(Node::source("flights", Numbered(self.flights())));
                let job = numbered.to(mongo()?.insert::<Flight>());
                job.checkpoint(folder.path().join("checkpoint"))
            }
            _ => flights.to(mongo()?.insert::<Flight>()),
        };
        Ok(job.await?.nodes()[1].delivered as usize)
    }

    async fn bare_mongodb(&self) -> Result<usize> {
        let client = mongodb::Client::with_uri_str(&self.address).await?;
        let items = client
            .database(&self.database)
            .collection::<Flight>("items");
        if self.case.ends_with("scan") {
            let find = items.find(doc! {}).sort(doc! { "_id": 1 });
            let all = find.batch_size(BATCH as u32).await?;
            return Ok(all.try_fold(0, async |count, _| Ok(count + 1)).await?);
        }
        let (mut batches, mut count) = (stream::iter(self.flights()).chunks(BATCH), 0);
        while let Some(batch) = batches.next().await {
            if !self.case.ends_with("upsert") {
                let inserted = items.insert_many(batch).ordered(false).await?;
                count += inserted.inserted_ids.len();
                continue;
            }
            let models = batch.iter().map(|it| {
                let model = ReplaceOneModel::builder().namespace(items.namespace());
                let model = model.filter(doc! { "_id": it._id }).upsert(true);
                model
                    .replacement(serialize_to_document(it).unwrap())
                    .build()
            });
            count += client
                .bulk_write(models)
                .ordered(false)
                .await?
                .upserted_count as usize;
        }
        Ok(count)
    }

    async fn bare_cosmos(&self) -> Result<usize> {
        let url = self.address.split(['=', ';']).nth(1).context("a URL")?;
        let account = AccountReference::with_authentication_key(url.parse()?, "secret00");
        let regions = RoutingStrategy::PreferredRegions(Vec::new());
        let client = CosmosClient::builder().build(account, regions).await?;
        let shop = client.database_client("shop");
        let items = shop.container_client("items", None).await?;
        if self.case.ends_with("query") {
            let page = MaxItemCountHint::Limit(1_000.try_into()?);
            let options = Some(QueryOptions::default().with_max_item_count(page));
            let all = items.query_items::<Flight>(
                "SELECT * FROM c",
                FeedScope::full_container(),
                options,
            );
            return Ok((all.await?.try_fold(0, async |count, _| Ok(count + 1))).await?);
        }
        let upsert = async |it: Flight| items.upsert_item(&it.id, &it.id, &it, None).await;
        let upserts = stream::iter(self.flights())
            .map(upsert)
            .buffer_unordered(32);
        Ok(upserts.try_fold(0, async |count, _| Ok(count + 1)).await?)
    }

    /// Seconds, seconds of CPU, and megabytes.
    async fn measure(&self) -> Result<[f64; 3]> {
        let began = Instant::now();
        let count = match (self.is_bare, self.case.starts_with("mongodb")) {
            (false, _) => self.through_a_pipeline().await?,
            (true, true) => self.bare_mongodb().await?,
            (true, false) => Box::pin(self.bare_cosmos()).await?,
        };
        let seconds = began.elapsed().as_secs_f64();
        ensure!(count == self.items, "{count} items went through");
        let mut nanoseconds = 0.0;
        for thread in fs::read_dir("/proc/self/task")? {
            let times = fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanoseconds += times
                .split(' ')
                .next()
                .unwrap_or("0")
                .parse()
                .unwrap_or(0.0);
        }
        let status = fs::read_to_string("/proc/self/status")?;
        let mut words = status.split_whitespace().skip_while(|&it| it != "VmHWM:");
        let kilobytes: f64 = words.nth(1).context("no VmHWM")?.parse()?;
        Ok([seconds, nanoseconds / 1e9, kilobytes / 1e3])
    }

    async fn in_another_process(&self) -> Result<[f64; 3]> {
        let mut command = Command::new(env::current_exe()?);
        let output = command
            .env(RUN, serde_json::to_string(self)?)
            .output()
            .await?;
        if !output.status.success() {
            bail!("{}", output.stderr.escape_ascii());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// Runs each of `ways`, which say whether they are bare, and gives each one's figures.
async fn race(case: &str, items: usize, ways: &[bool]) -> Result<Vec<[f64; 3]>> {
    let (mut figures, mut stores) = (Vec::new(), None);
    let filler = match case {
        "mongodb scan" => Some("mongodb insert"),
        "cosmos query" => Some("cosmos upsert"),
        _ => None,
    };
    for &is_bare in ways {
        let is_new = filler.is_none() || stores.is_none();
        if is_new {
            let account = emulator::Account::new(&["/id"]).await;
            stores = Some((server::Shop::new().await, account));
        }
        let (shop, account) = stores.as_ref().context("they have been made")?;
        let run = |case: &str| Run {
            case: case.to_owned(),
            is_bare,
            items,
            address: match case.starts_with("mongodb") {
                true => server::url(),
                false => account.address(),
            },
            database: shop.db.name().to_owned(),
        };
        if let Some(filler) = filler.filter(|_| is_new) {
            run(filler).in_another_process().await?;
        }
        figures.push(run(case).in_another_process().await?);
    }
    Ok(figures)
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(run) = env::var(RUN) {
        let run: Run = serde_json::from_str(&run)?;
        println!("{:?}", run.measure().await?);
        return Ok(());
    }
    let only = env::args().skip(1).find(|it| !it.starts_with('-'));
    for (case, items) in CASES {
        if only.as_ref().is_some_and(|it| !case.contains(it)) {
            continue;
        }
        let figures = race(case, items, &[true, false].repeat(ROUNDS)).await?;
        let medians = |way: usize| {
            [0, 1, 2].map(|figure| {
                let mut all = Vec::from_iter(figures[way..].iter().step_by(2).map(|it| it[figure]));
                all.sort_by(f64::total_cmp);
                all[ROUNDS / 2]
            })
        };
        let ([bare, bare_cpu, _], [ours, cpu, memory]) = (medians(0), medians(1));
        let [_, _, tenfold] = race(case, items * 10, &[false]).await?[0];
        println!(
            "{case}, {items} items: {ours:.3} s against {bare:.3} bare ({:.2}), CPU {cpu:.3} s against \
            {bare_cpu:.3} ({:.2}); {memory:.0} MB, and {tenfold:.0} MB for ten times as many",
            ours / bare,
            cpu / bare_cpu,
        );
    }
    Ok(())
}
