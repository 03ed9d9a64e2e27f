// What the examples of docs/lints.md take for granted. build.rs puts this before each of them.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use steadline::{ItemDecision, ItemFailure, Policy, edge, sink, transform};

const CHARGES: &str = "https://bank.example.com/charges";

type Order = u64;
type Price = u64;
type Receipt = u64;
type Row = u64;

struct Patient {
    wait: Duration,
}

#[derive(Clone)]
struct Service;

type Api = Service;
type Bank = Service;
type Db = Service;
type Mailer = Service;

impl Service {
    async fn charge(&self, order: Order) -> Result<Receipt> {
        Ok(order)
    }

    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    async fn insert(&self, _: &Order) -> Result<()> {
        Ok(())
    }

    async fn quote(&self, order: &Order) -> Result<Price> {
        Ok(*order)
    }

    async fn send(&self, _: Order) -> Result<()> {
        Ok(())
    }

    async fn upsert(&self, _: Vec<Row>) -> Result<()> {
        Ok(())
    }
}

fn main() {}
