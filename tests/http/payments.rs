//! A payment service that takes no key, and processes that pay through it and are killed at random.

use std::collections::BTreeMap;
use std::env;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steadline::transform;
use steadline_connectors::http::{Client, Error};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::sleep;

pub(crate) const PAYMENTS: i64 = 12_000;
const KILLS: usize = 50;
const CONCURRENCY: usize = 8;

/// They tell a copy of this program to be the job: where it pays, and what else its test has to say.
const BANK: &str = "STEADLINE_PAYMENTS_BANK";
const SETTING: &str = "STEADLINE_PAYMENTS_SETTING";

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) id: i64,
    /// How many charges the bank had made before it.
    pub(crate) number: i64,
}

#[transform(concurrency = CONCURRENCY, on_item_failure = dead_letter)]
pub(crate) async fn charge(id: &i64, payer: &Payer) -> Result<Receipt, Error> {
    payer.client.post(&payer.bank).json(id).send().await?.json()
}

pub(crate) struct Payer {
    client: Client,
    bank: String,
}

impl Payer {
    /// In a process that is to be the job, with its setting.
    pub(crate) fn of_this_process() -> Option<(Self, String)> {
        let (bank, setting) = (env::var(BANK).ok()?, env::var(SETTING).ok()?);
        let client = Client::builder().no_proxy().build().unwrap();
        Some((Self { client, bank }, setting))
    }
}

pub(crate) struct Bank {
    url: String,
    /// The payment of each charge, in order.
    charges: Arc<Mutex<Vec<i64>>>,
    test: &'static str,
    setting: String,
    _task: JoinSet<()>,
}

impl Bank {
    /// Its payers will be copies of `test`.
    pub(crate) async fn open(test: &'static str, setting: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/charges", listener.local_addr().unwrap());
        let (charges, mut _task) = (Arc::<Mutex<Vec<i64>>>::default(), JoinSet::new());
        let ledger = charges.clone();
        _task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let ledger = ledger.clone();
                let service = service_fn(move |request| take(request, ledger.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self {
            url,
            charges,
            test,
            setting,
            _task,
        }
    }

    fn payer(&self) -> Child {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([self.test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(BANK, &self.url).env(SETTING, &self.setting);
        command
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }

    /// Keeps `N` payers running, and kills one of them 50 times. Gives those that are left.
    pub(crate) async fn kill_often<const N: usize>(&self) -> [Child; N] {
        let (mut payers, mut random) =
            ([(); N].map(|()| self.payer()), fastrand::Rng::with_seed(7));
        let count = || self.charges.lock().unwrap().len();
        for kill in 0..KILLS {
            // Some kills come while a payer is still starting.
            let (until, delay) = match kill % 5 {
                0 => (0, random.u64(..60_000)),
                _ => (count() + random.usize(1..150), random.u64(..3_000)),
            };
            while count() < until {
                for payer in &mut payers {
                    assert_eq!(
                        payer.try_wait().unwrap(),
                        None,
                        "a run ended before kill {kill}"
                    );
                }
                sleep(Duration::from_millis(1)).await;
            }
            sleep(Duration::from_micros(delay)).await;
            let payer = &mut payers[random.usize(..N)];
            payer.kill().await.unwrap();
            *payer = self.payer();
        }
        payers
    }

    /// Checks a job's receipts, as pairs of id and number, and its dead letters.
    pub(crate) fn audit(&self, receipts: Vec<(i64, i64)>, letters: Vec<Value>) {
        let (charges, mut times) = (self.charges.lock().unwrap(), BTreeMap::new());
        charges
            .iter()
            .for_each(|id| *times.entry(id).or_insert(0) += 1);
        times.retain(|_, times| *times > 1);
        assert!(times.is_empty(), "charged more than once: {times:?}");

        assert!(
            receipts
                .iter()
                .all(|&(id, number)| charges[number as usize] == id)
        );
        assert!(
            letters.iter().all(|it| it["verdict"] == "unknown"),
            "{letters:?}"
        );
        let in_doubt = letters.iter().map(|it| it["item"].as_i64().unwrap());
        let mut all = Vec::from_iter(receipts.iter().map(|it| it.0).chain(in_doubt));
        all.sort_unstable();
        assert!(
            all.iter().copied().eq(0..PAYMENTS),
            "{} outcomes",
            all.len()
        );
        assert!(
            (1..=2 * CONCURRENCY * KILLS).contains(&letters.len()),
            "{} letters",
            letters.len()
        );
        println!(
            "{} charges, {} receipts, {} in doubt",
            charges.len(),
            receipts.len(),
            letters.len()
        );
    }
}

async fn take(
    request: hyper::Request<Incoming>,
    charges: Arc<Mutex<Vec<i64>>>,
) -> hyper::Result<hyper::Response<Full<Bytes>>> {
    let id = serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
    let number = {
        let mut charges = charges.lock().unwrap();
        charges.push(id);
        charges.len() as i64 - 1
    };
    sleep(Duration::from_millis(number.unsigned_abs() % 3)).await;
    let receipt = serde_json::to_vec(&Receipt { id, number }).unwrap();
    Ok(hyper::Response::new(Full::from(receipt)))
}
