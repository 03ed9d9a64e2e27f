//! The program of `docs/guides/operating.md`.

use serde::{Deserialize, Serialize};
use steadline::store::Files;
use steadline::{Job, Pipeline, transform};
use steadline_connectors::dead_letters::{DeadLetterFile, Replay};
use steadline_connectors::{csv, http, jsonl};

#[derive(Serialize, Deserialize)]
struct Payment {
    account: u32,
    cents: u64,
}

#[transform(concurrency = 2, on_item_failure = dead_letter)]
async fn charge(payment: &Payment, client: &http::Client, bank: &str) -> Result<u64, http::Error> {
    client.post(bank).json(payment).send().await?.json()
}

pub(crate) fn job(client: http::Client, bank: String, is_replay: bool) -> Job {
    let letters = DeadLetterFile::new("rejected.jsonl");
    let charge = charge(client, bank).dead_letters(letters.sink());
    let pay = |input: Pipeline<Payment>| input.then(charge).to(jsonl::append("receipts.jsonl"));
    let job = if is_replay {
        let again = Replay::new("rejected.jsonl").source();
        pay(Pipeline::new(again)).store(Files::new("replay.store"))
    } else {
        pay(Pipeline::new(csv::source("payments.csv"))).checkpoint("payments.checkpoint")
    };
    job.options_file("payments.toml").options_env("PAYMENTS")
}
