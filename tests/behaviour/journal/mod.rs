//! Nothing is written or bought twice, even across a crash.

mod files;
mod interruptions;
mod memory;
mod redelivery;
mod refusals;
mod resumes;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

pub(crate) use memory::Memory;
use steadline::testing::Faults;
use steadline::{
    DeadLetter, Job, Output, Pipeline, Settlement, WritePolicy, sink, source, transform,
};
use tokio::time::sleep;

use crate::rig::*;

/// A service that takes no key. A charge lands halfway through its 20 ms.
#[derive(Clone, Default)]
struct Bank {
    faults: Faults,
    charges: Log<u64>,
}

impl Bank {
    async fn charge(&self, payment: u64) -> io::Result<()> {
        sleep(ms(7 + payment % 7)).await;
        self.faults
            .call(payment, async {})
            .await
            .map_err(io::Error::other)?;
        self.charges.push(payment);
        sleep(ms(10)).await;
        Ok(())
    }

    fn doubled(&self) -> Vec<u64> {
        let charges = sorted(self.charges.values());
        charges
            .windows(2)
            .filter(|it| it[0] == it[1])
            .map(|it| it[0])
            .collect()
    }
}

fn sorted(mut items: Vec<u64>) -> Vec<u64> {
    items.sort_unstable();
    items
}

#[transform(idempotent = false)]
async fn declared(payment: &u64, bank: &Bank) -> io::Result<u64> {
    bank.charge(*payment).await.map(|()| *payment)
}

/// It declares nothing, and writes on another task.
#[transform]
async fn through_edge(payment: &u64, bank: Bank) -> anyhow::Result<u64> {
    let payment = *payment;
    let charge = async move { WritePolicy::new().call(|| bank.charge(payment)).await };
    steadline::spawn(charge).await??;
    Ok(payment)
}

#[sink(batch = 8)]
async fn in_batches(payments: &[u64], bank: &Bank, books: &Books) -> anyhow::Result<()> {
    let charges = || futures::future::try_join_all(payments.iter().map(|&it| bank.charge(it)));
    WritePolicy::new().call(charges).await?;
    payments.iter().for_each(|&it| books.receipts.push(it));
    Ok(())
}

/// It only reads.
#[transform]
async fn check(payment: &u64, faults: &Faults) -> io::Result<u64> {
    let checked = faults.call(*payment, async { *payment });
    checked.await.map_err(io::Error::other)
}

fn checked(input: Pipeline<u64>, faults: Faults, books: &Books) -> Pipeline<u64> {
    input.then(check(faults).dead_letters(letters(books.clone())))
}

/// What has come out of all the runs of a job.
#[derive(Clone, Default)]
struct Books {
    receipts: Log<u64>,
    letters: Log<DeadLetter<u64>>,
}

#[sink]
fn receipts(payment: u64, books: &Books) {
    books.receipts.push(payment);
}

#[sink]
fn letters(letter: DeadLetter<u64>, books: &Books) {
    books.letters.push(letter);
}

impl Books {
    fn paid(&self) -> Vec<u64> {
        let mut paid = sorted(self.receipts.values());
        paid.dedup();
        paid
    }

    fn verdicts(&self) -> Vec<steadline::Verdict> {
        Vec::from_iter(self.letters.values().iter().map(|it| it.verdict))
    }

    /// A letter that is written again has the same id.
    fn set_aside(&self) -> Vec<u64> {
        let by_id = BTreeMap::from_iter(self.letters.values().iter().map(|it| (it.id, it.item)));
        sorted(by_id.into_values().collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Declared,
    Edge,
    Batches,
}

const WAYS: [Way; 3] = [Way::Declared, Way::Edge, Way::Batches];

fn pay(input: Pipeline<u64>, way: Way, calls: usize, bank: &Bank, books: &Books) -> Job {
    let (bank, end, letters) = (
        bank.clone(),
        receipts(books.clone()),
        letters(books.clone()),
    );
    match way {
        Way::Declared => input
            .then(declared(bank).concurrency(calls).dead_letters(letters))
            .to(end),
        Way::Edge => input
            .then(through_edge(bank).concurrency(calls).dead_letters(letters))
            .to(end),
        Way::Batches => input.to(in_batches(bank, books.clone())
            .concurrency(calls)
            .dead_letters(letters)),
    }
}

/// A broker's queue, which gives each reader every message that is not acknowledged.
#[derive(Clone)]
struct Queue {
    waiting: Arc<Mutex<Vec<u64>>>,
    has_ids: bool,
}

impl Queue {
    fn of(messages: Vec<u64>) -> Self {
        Self {
            waiting: Arc::new(Mutex::new(messages)),
            has_ids: true,
        }
    }

    fn read(&self) -> Pipeline<u64> {
        Pipeline::new(messages(self.clone()))
    }

    fn waiting(&self) -> Vec<u64> {
        self.waiting.lock().unwrap().clone()
    }
}

#[source]
async fn messages(#[output] out: &mut Output<u64>, queue: &Queue) -> io::Result<()> {
    let waiting = queue.waiting.clone();
    let mut out = out.track(move |tokens: Vec<u64>, settlement| {
        let waiting = waiting.clone();
        async move {
            sleep(ms(30)).await;
            let is_done = |it: &u64| settlement == Settlement::Settled && tokens.contains(it);
            waiting.lock().unwrap().retain(|it| !is_done(it));
            io::Result::Ok(())
        }
    });
    for message in queue.waiting() {
        match queue.has_ids {
            true => out.send(message, message, message).await?,
            false => out.send_anonymous(message, message).await?,
        }
    }
    Ok(())
}
