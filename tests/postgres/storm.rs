//! Ten thousand appends through every fault at once.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, stream};
use steadline::{Failure, Verdict};
use steadline_connectors::postgres::{IsolationLevel, Postgres, Resilience, Transaction};
use tokio::time::sleep;

use crate::proxy::{Fault, Proxy, Step};
use crate::server::{self, EVENTS, Schema};

const APPENDS: i64 = 10_000;
const WRITERS: usize = 16;
const LIMIT: Duration = Duration::from_secs(1);
const FAULTS: [Fault; 5] = [
    Fault::DropBefore,
    Fault::DropAfter,
    Fault::Late(Duration::from_millis(100)),
    Fault::Terminate,
    Fault::StallFor(Duration::from_millis(1_200)),
];

async fn stormy_proxy(seed: u64) -> Proxy {
    let (mut random, mut commits) = (fastrand::Rng::with_seed(seed), 0);
    Proxy::new(move |step| {
        commits += u32::from(step == Step::Commit);
        match (step, commits) {
            (Step::Commit, 3_000) => Some(Fault::CrashBefore),
            (Step::Commit, 6_000) => Some(Fault::CrashAfter),
            (Step::Commit, _) => random.choice(FAULTS).filter(|_| random.u32(..50) == 0),
            _ => random.choice(FAULTS).filter(|_| random.u32(..500) == 0),
        }
    })
    .await
}

/// Some appends also move a unit between two accounts, in an order that deadlocks.
fn transfer_of(id: i64) -> Option<[i64; 2]> {
    (id % 200 < 4).then_some([id % 2, 1 - id % 2])
}

async fn work(tx: &Transaction, id: i64) -> Result<(), tokio_postgres::Error> {
    tx.execute(
        &tx.prepare_cached("INSERT INTO events VALUES ($1)").await?,
        &[&id],
    )
    .await?;
    for account in transfer_of(id).into_iter().flatten() {
        tx.execute(
            "UPDATE accounts SET moves = moves + 1 WHERE id = $1",
            &[&account],
        )
        .await?;
    }
    Ok(())
}

struct Storm {
    /// By id; `None` for a success.
    verdicts: Vec<Option<Verdict>>,
    copies: HashMap<i64, usize>,
}

async fn storm(seed: u64, tokens: bool) -> Storm {
    let accounts =
        "CREATE TABLE accounts AS SELECT id::bigint, 0 AS moves FROM generate_series(0, 1) id";
    let schema = Schema::alone(&format!("{EVENTS} {accounts}")).await;
    let proxy = stormy_proxy(seed).await;
    let resilience = Resilience::default().writes(|preset| match tokens {
        true => preset.timeout(LIMIT).retry_for(Duration::from_secs(60)),
        false => preset.timeout(LIMIT),
    });
    let db = Postgres::builder(&schema.url(proxy.port))
        .resilience(resilience)
        .connections(WRITERS);
    let db = db
        .idle_timeout(LIMIT * 3 / 2)
        .connect_timeout(LIMIT / 2)
        .build()
        .unwrap();
    let db = if tokens { db.with_tokens() } else { db };

    let (deadlocks, conflicts) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let append = async |id: i64| {
        let levels = [IsolationLevel::ReadCommitted, IsolationLevel::Serializable];
        let db = db.with_isolation(levels[(id / 200 % 2) as usize]);
        let commit = db.commit(async |tx| {
            work(tx, id).await.map_err(|error| {
                let code = error.code().map(|it| it.code());
                deadlocks.fetch_add(usize::from(code == Some("40P01")), Relaxed);
                conflicts.fetch_add(usize::from(code == Some("40001")), Relaxed);
                Failure::from(error)
            })
        });
        let verdict = commit.await.err().map(|error| error.verdict());
        // Or the rest of the appends could fail while the server is still down.
        while verdict == Some(Verdict::Exhausted) && server::connect("public").await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
        (id, verdict)
    };
    let appends = stream::iter(0..APPENDS)
        .map(append)
        .buffer_unordered(WRITERS);
    let mut verdicts: Vec<_> = appends.collect().await;
    verdicts.sort_by_key(|(id, _)| *id);

    assert_eq!(
        HashSet::<_>::from_iter(proxy.faults()).len(),
        FAULTS.len() + 2
    );
    assert!(deadlocks.into_inner() > 0 && conflicts.into_inner() > 0);
    schema.until_quiet().await;
    let ids = schema.ids().await;
    let transfers = ids.iter().filter_map(|&id| transfer_of(id)).count() as i32;
    assert_eq!(
        schema.column::<i32>("SELECT moves FROM accounts").await,
        [transfers; 2]
    );
    if tokens {
        let stalls = proxy
            .faults()
            .into_iter()
            .filter(|&it| it == FAULTS[4])
            .count();
        assert!(schema.count("steadline_tokens").await as usize <= 2 * WRITERS + stalls);
    }
    let mut copies = HashMap::new();
    ids.into_iter()
        .for_each(|id| *copies.entry(id).or_default() += 1);
    let verdicts = verdicts.into_iter().map(|(_, verdict)| verdict).collect();
    Storm { verdicts, copies }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn by_default_nothing_is_doubled_and_every_verdict_is_true() {
    let Storm { verdicts, copies } = storm(1, false).await;
    let mut outcomes = HashMap::<_, usize>::new();
    for (id, verdict) in (0..).zip(verdicts) {
        let outcome = (verdict, copies.get(&id).copied().unwrap_or(0));
        let is_true = matches!(
            outcome,
            (None, 1) | (Some(Verdict::Unknown), 0 | 1) | (Some(Verdict::Exhausted), 0)
        );
        assert!(is_true, "append {id}: {outcome:?}");
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert!(outcomes[&(None, 1)] > 8_000);
    assert!(
        [0, 1]
            .iter()
            .all(|&copies| outcomes.contains_key(&(Some(Verdict::Unknown), copies)))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_tokens_nothing_is_doubled_or_lost() {
    let Storm { verdicts, copies } = storm(2, true).await;
    assert_eq!(verdicts.into_iter().flatten().collect::<Vec<_>>(), []);
    assert!(copies == (0..APPENDS).map(|id| (id, 1)).collect());
}
