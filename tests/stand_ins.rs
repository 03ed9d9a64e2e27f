// What the examples of docs/reference/lints.md take for granted. build.rs puts this before each of them.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use futures::future::{join_all, try_join_all};
use steadline::{Context, ItemDecision, ItemFailure, Output, Policy, edge, sink, source, transform};

const CHARGES: &str = "https://bank.example.com/charges";
const ORDERS: &str = "https://shop.example.com/orders";
const RECEIPT: &str = "https://bank.example.com/receipt";

type Order = u64;
type Price = u64;
type Receipt = u64;
type Row = u64;

struct Patient {
    wait: Duration,
}

struct Uuid;

impl Uuid {
    fn new_v4() -> Self {
        Self
    }
}

#[derive(Clone)]
struct Service;

type Api = Service;
type Bank = Service;
type Db = Service;
type Mailer = Service;
type Queue = Service;

impl Service {
    async fn ack(&self, _: Vec<Order>) -> Result<()> {
        Ok(())
    }

    async fn charge(&self, order: Order) -> Result<Receipt> {
        Ok(order)
    }

    async fn charge_once<Key>(&self, order: &Order, _: Key) -> Result<Receipt> {
        Ok(*order)
    }

    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    async fn insert(&self, _: &Order) -> Result<()> {
        Ok(())
    }

    async fn next_order(&self) -> Result<Option<Order>> {
        Ok(None)
    }

    async fn query(&self, _: &str, after: u64) -> Result<Vec<Row>> {
        Ok(vec![after + 1])
    }

    async fn quote(&self, order: &Order) -> Result<Price> {
        Ok(*order)
    }

    async fn send(&self, _: Order) -> Result<()> {
        Ok(())
    }

    async fn settle(self, _: Vec<Order>, _: steadline::Settlement) -> io::Result<()> {
        Ok(())
    }

    async fn try_quote(&self, order: &Order) -> Option<Price> {
        Some(*order)
    }

    async fn upsert(&self, _: Vec<Row>) -> Result<()> {
        Ok(())
    }
}

fn main() {}
