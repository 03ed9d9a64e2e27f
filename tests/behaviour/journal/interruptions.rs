//! A store that is slow or fails, and calls that are cut off while the journal guards them.

use std::sync::mpsc;

use steadline::Verdict::*;
use steadline::checkpoint::Checkpoint;
use steadline::testing::Fault;
use steadline::{Backoff, Context, Failure, Jitter, Rate, RunErrorKind};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::*;
use crate::resume::input;

fn stored(job: Job, store: &Memory) -> Job {
    job.checkpoint(Checkpoint::in_store(store.clone()))
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_slower_than_the_timeout_fails_no_call() {
    for through_an_edge in [false, true] {
        let (store, bank, rig) = (Memory::default(), Bank::default(), Rig::default());
        store.disk().sync_time = Some(secs(1));
        let paid = match through_an_edge {
            true => input(5).then(on_its_task(bank).timeout(ms(35))),
            false => input(5).then(declared(bank).timeout(ms(35))),
        };
        let report = stored(paid.to(rig.store()), &store).run().await.unwrap();
        assert_eq!((rig.rows(), report.nodes()[1].retries), (upto(5), 0));
    }
}

#[transform]
async fn on_its_task(payment: &u64, bank: &Bank) -> anyhow::Result<u64> {
    WritePolicy::new().call(|| bank.charge(*payment)).await?;
    Ok(*payment)
}

/// It makes each of `charges` as a write of its own, which waits a minute before it is repeated.
#[transform]
async fn patiently(_: &u64, charges: &[u64], bank: &Bank) -> anyhow::Result<()> {
    let policy = WritePolicy::new().backoff(Backoff::constant(secs(60)));
    let policy = policy.jitter(Jitter::None);
    let charge = |&it| policy.call(move || bank.charge(it));
    futures::future::try_join_all(charges.iter().map(charge)).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_crash_leaves_a_write_that_waits_to_be_repeated_in_doubt_only_if_some_part_has_landed() {
    for verdict in [Refused, Throttled(None)] {
        for (charges, crash, is_in_doubt, charged) in [
            (vec![0], secs(30), false, vec![0]),
            (vec![0, 1], secs(30), false, vec![0, 1]),
            // One has landed, after the other was turned away or before.
            (vec![0, 6], secs(30), true, vec![6]),
            (vec![1, 7], secs(30), true, vec![7]),
            // The repeat has landed, and its answer is on the way.
            (vec![0], secs(60) + ms(22), true, vec![0]),
        ] {
            let store = Memory::default();
            let bank = Bank {
                faults: Faults::new().fail([0, 1], 1, verdict),
                ..Bank::default()
            };
            let pay = || patiently(charges.clone(), bank.clone());
            let job = || stored(input(1).then(pay()).discard(), &store).run();
            timeout(crash, job()).await.unwrap_err();
            let failure = job().await.err().map(|it| it.kind());
            assert_eq!(
                (failure, sorted(bank.charges.values())),
                (is_in_doubt.then_some(RunErrorKind::InDoubt), charged),
                "{verdict}: {charges:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_more_is_bought_once_the_store_has_failed() {
    let (store, rig) = (Memory::default(), Rig::new(Faults::new().latency(ms(5))));
    store.disk().full_at = Some(10);
    let job = input(500).then(rig.echo().remember()).discard();
    let error = stored(job, &store).run().await.unwrap_err();
    assert_eq!(error.kind(), RunErrorKind::Checkpoint);
    assert!(rig.service.items().len() <= 10, "{:?}", rig.service.items());
}

#[steadline::aggregate]
fn count(_: &u64, count: &mut u64) {
    *count += 1;
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_does_not_pass_for_the_end_of_the_input() {
    let (store, rig) = (Memory::default(), Rig::new(Faults::new().latency(ms(5))));
    let job = || {
        let bought = input(300).then(rig.echo().remember());
        let total = bought.aggregate(|_| (), count()).map(|it| it.1);
        stored(total.to(rig.store()), &store).run()
    };
    timeout(ms(50), job()).await.unwrap_err();
    let syncs = store.disk().syncs;
    store.disk().full_at = Some(syncs + 5);
    job().await.unwrap_err();
    assert_eq!(rig.rows(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_intent_that_came_too_late_for_its_call_is_taken_back() {
    let (store, books) = (Memory::default(), Books::default());
    let bank = Bank {
        faults: Faults::new().fail([0], 1, Refused),
        ..Bank::default()
    };
    // The first call fails the node at 40 s. The second is cut off while it waits for the store.
    store.disk().sync_time = Some(secs(20));
    let node = declared(bank.clone()).concurrency(2).item_retry(0);
    let node = node.node_restart(1).rate_limit(Rate::per_minute(2));
    let paid = Queue::of(upto(2)).read().then(node);
    let job = paid.to(receipts(books.clone())).store(store);
    timeout(secs(3600), job.run()).await.unwrap().unwrap();
    assert_eq!((books.paid(), bank.doubled()), (upto(2), vec![]));
}

#[tokio::test(start_paused = true)]
async fn items_that_were_turned_down_before_are_trimmed_together() {
    let syncs = async |input: Pipeline<u64>, finish: fn(Job, &Memory) -> Job| {
        let (store, books) = (Memory::default(), Books::default());
        let bank = Bank {
            faults: Faults::new()
                .fail(0..499, 1, Refused)
                .fail([499], 3, Refused),
            ..Bank::default()
        };
        let job = input.then(declared(bank).concurrency(500));
        finish(job.to(receipts(books)), &store).run().await.unwrap();
        store.disk().syncs
    };
    let often = |job: Job, store: &Memory| {
        job.checkpoint(Checkpoint::in_store(store.clone()).every(ms(50)))
    };
    let shared = |job: Job, store: &Memory| job.store(store.clone());
    let queue = Queue::of(upto(500)).read();
    let counts = [syncs(input(500), often).await, syncs(queue, shared).await];
    assert!(counts.iter().all(|it| *it < 250), "{counts:?}");
}

#[transform]
async fn begins(payment: &u64, faults: &Faults, #[context] cx: &Context) -> Result<u64, Failure> {
    cx.begin_write().await?;
    Ok(faults.call(*payment, async { *payment }).await?)
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_transform_has_begun_is_repeated_only_if_it_was_turned_down() {
    let faults = Faults::new().fail([0], 1, Refused).fail([1], 1, Transient);
    let error = numbers(2).then(begins(faults.clone())).discard().await;
    assert_eq!(error.unwrap_err().verdict(), Unknown);
    assert_eq!(faults.items(), [0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_transform_has_begun_is_in_doubt_if_it_is_cut_off() {
    let (store, faults) = (Memory::default(), Faults::new().poison([0], Fault::Hang));
    let job = || stored(input(1).then(begins(faults.clone())).discard(), &store);
    job().run_until(sleep(secs(1)), secs(1)).await.unwrap_err();
    let again = timeout(secs(60), job().run()).await.unwrap();
    assert_eq!(again.unwrap_err().kind(), RunErrorKind::InDoubt);
}

/// It says when it has written, and then waits to be let go.
#[transform(blocking)]
fn on_a_thread(
    payment: &u64,
    bank: &Bank,
    written: &Arc<Notify>,
    go: &Arc<Mutex<mpsc::Receiver<()>>>,
) -> anyhow::Result<()> {
    Handle::current().block_on(WritePolicy::new().call(|| bank.charge(*payment)))?;
    written.notify_one();
    _ = go.lock().unwrap().recv();
    Ok(())
}

#[tokio::test]
async fn a_write_on_a_thread_that_is_abandoned_is_in_doubt() {
    let (store, bank) = (Memory::default(), Bank::default());
    let (written, (hold, go)) = (Arc::new(Notify::new()), mpsc::channel());
    let go = Arc::new(Mutex::new(go));
    let job = || {
        let node = on_a_thread(bank.clone(), written.clone(), go.clone());
        stored(input(1).then(node).discard(), &store)
    };
    let first = job().run_until(written.notified(), secs(1)).await;
    drop(hold);
    first.unwrap_err();
    assert_eq!(job().run().await.unwrap_err().kind(), RunErrorKind::InDoubt);
    assert_eq!(bank.charges.values(), [0]);
}

#[transform]
async fn nests(payment: &u64, bank: &Bank, afterwards: &Faults) -> anyhow::Result<()> {
    declared(bank.clone()).call(*payment).await?;
    Ok(afterwards.call(*payment, async {}).await?)
}

#[tokio::test(start_paused = true)]
async fn a_write_of_a_run_within_a_call_is_not_made_again_however_that_call_ends() {
    for fault in [Fault::from(Refused), Permanent.into(), Fault::Hang] {
        let (store, bank) = (Memory::default(), Bank::default());
        let job = |faults| stored(input(1).then(nests(bank.clone(), faults)).discard(), &store);
        let first = job(Faults::new().poison([0], fault));
        first.run_until(sleep(secs(9)), secs(1)).await.unwrap_err();
        job(Faults::new()).run().await.unwrap_err();
        assert_eq!(bank.charges.values(), [0]);
    }
}
