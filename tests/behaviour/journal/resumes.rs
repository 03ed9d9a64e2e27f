//! Jobs with a checkpoint. A run that is dropped loses what its store had not synced, as in a power cut.

use std::collections::HashSet;

use steadline::Verdict::*;
use steadline::checkpoint::Checkpoint;
use steadline::{Context, Key, Rate, Report, RunError, RunErrorKind};
use tokio::time::{Instant, timeout};

use super::*;
use crate::resume::{Folder, input};

fn stored(job: Job, store: &Memory) -> Job {
    job.checkpoint(Checkpoint::in_store(store.clone()).every(ms(200)))
}

async fn kill_after(millis: u64, job: Job) -> Option<Result<Report, RunError>> {
    timeout(ms(millis), job.run()).await.ok()
}

#[tokio::test(start_paused = true)]
async fn power_cuts_double_no_charge_and_leave_only_the_calls_in_flight_in_doubt() {
    for (way, calls) in WAYS.into_iter().flat_map(|way| [(way, 1), (way, 8)]) {
        let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
        let in_flight = calls * if way == Way::Batches { 8 } else { 1 };
        let count = 400 * in_flight as u64;
        let job = || stored(pay(input(count), way, calls, &bank, &books), &store);
        let mut random = fastrand::Rng::with_seed(calls as u64);
        for _ in 0..25 {
            assert!(kill_after(random.u64(1..500), job()).await.is_none());
        }
        job().run().await.unwrap();

        assert_eq!(bank.doubled(), [0; 0], "{way:?}");
        let (paid, in_doubt) = (books.paid(), books.set_aside());
        assert!((1..=25 * in_flight).contains(&in_doubt.len()), "{way:?}");
        assert!(
            books
                .letters
                .values()
                .iter()
                .all(|it| it.verdict == Unknown)
        );
        let charged = HashSet::<u64>::from_iter(bank.charges.values());
        assert!(paid.iter().all(|it| charged.contains(it)));
        let mut all = sorted([paid, in_doubt].concat());
        // The batch sink writes its receipts within the call.
        all.dedup_by(|a, b| a == b && way == Way::Batches);
        assert_eq!(all, upto(count), "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_charged_item_that_fails_sooner_after_a_resume_has_an_unknown_letter() {
    for way in WAYS {
        let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
        let job = |faults| {
            let job = pay(checked(input(400), faults, &books), way, 1, &bank, &books);
            stored(job, &store)
        };
        assert!(kill_after(150, job(Faults::new())).await.is_none());
        assert!(bank.charges.values().contains(&1));
        let faults = Faults::new().poison([1, 300], Permanent);
        job(faults).run().await.unwrap();
        let letters = books.letters.values().into_iter();
        let letters = letters.filter(|it| it.node == "check");
        let letters = Vec::from_iter(letters.map(|it| (it.item, it.verdict)));
        assert_eq!(letters, [(1, Unknown), (300, Permanent)], "{way:?}");
    }
}

#[transform(concurrency = 4, remember)]
async fn buy(item: &u64, bank: &Bank, stuck: u64) -> io::Result<u64> {
    if *item == stuck {
        sleep(secs(3600)).await;
    }
    bank.charge(*item).await.map(|()| *item)
}

#[tokio::test(start_paused = true)]
async fn remembered_results_are_not_bought_again_however_slow_one_item_is() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let job = |stuck, per_second| {
        let buy = buy(bank.clone(), stuck).ordered(false);
        let bought = input(500).then(buy.rate_limit(Rate::per_second(per_second)));
        stored(bought.to(receipts(books.clone())), &store)
    };
    assert!(kill_after(60_000, job(0, 1000)).await.is_none());
    assert_eq!(bank.charges.values().len(), 499);

    let began = Instant::now();
    let report = job(u64::MAX, 1).run().await.unwrap();
    assert_eq!(sorted(bank.charges.values()), upto(500));
    assert_eq!(books.paid(), upto(500));
    assert_eq!(report.node("buy").unwrap().recalled, 499);
    assert!(began.elapsed() < secs(1), "what is recalled takes no turn");
}

#[tokio::test(start_paused = true)]
async fn the_journal_is_trimmed_as_the_watermark_moves_and_emptied_at_the_end() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let job = pay(input(5000), Way::Edge, 8, &bank, &books);
    stored(job, &store).run().await.unwrap();
    let disk = store.disk();
    assert!(disk.most_entries < 150, "{}", disk.most_entries);
    assert_eq!(disk.entries.len(), 1);
    assert!(disk.syncs < 2 * 5000, "calls share syncs");
}

#[tokio::test(start_paused = true)]
async fn the_journal_stays_small_when_saves_are_far_apart() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let job = pay(input(40_000), Way::Declared, 256, &bank, &books);
    let checkpoint = Checkpoint::in_store(store.clone()).every(secs(3600));
    job.checkpoint(checkpoint).run().await.unwrap();
    let most = store.disk().most_entries;
    assert!(most < 20_000, "{most}");
}

#[tokio::test(start_paused = true)]
async fn a_job_with_no_such_call_stores_no_entry() {
    let (store, rig) = (Memory::default(), Rig::default());
    let job = input(100).then(rig.echo()).to(rig.store());
    stored(job, &store).run().await.unwrap();
    assert_eq!(store.disk().most_entries, 0);
}

#[transform]
async fn charges_one(payment: &u64, due: u64, bank: &Bank) -> anyhow::Result<u64> {
    if *payment == due {
        WritePolicy::new().call(|| bank.charge(due)).await?;
    }
    Ok(*payment)
}

#[tokio::test(start_paused = true)]
async fn a_write_among_calls_that_make_none_is_stored_for_its_own_item() {
    for due in 0..12 {
        let (store, bank) = (Memory::default(), Bank::default());
        let job = |rig: &Rig| {
            let charged = input(20).then(charges_one(due, bank.clone()));
            stored(charged.to(rig.store()), &store).run()
        };
        let failing = Rig::with_sink(Faults::new().poison([due], Fatal));
        job(&failing).await.unwrap_err();
        job(&Rig::default()).await.unwrap();
        assert_eq!(bank.charges.values(), [due]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_turned_down_is_made_by_the_next_run() {
    for (way, verdict) in WAYS
        .into_iter()
        .flat_map(|way| [(way, Permanent), (way, Fatal)])
    {
        let (store, books) = (Memory::default(), Books::default());
        let closed = Bank {
            faults: Faults::new().poison(0..1000, verdict),
            ..Bank::default()
        };
        let job = |bank| stored(pay(input(1000), way, 4, bank, &books), &store).run();
        job(&closed).await.unwrap_err();
        job(&Bank::default()).await.unwrap();
        assert_eq!(books.set_aside(), [0; 0], "{way:?} {verdict}");
        assert_eq!(books.paid(), upto(1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_stops_the_writes_and_loses_nothing() {
    for (way, full_at) in WAYS
        .into_iter()
        .flat_map(|way| (20..26).map(move |it| (way, it)))
    {
        let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
        let job = || stored(pay(input(1000), way, 4, &bank, &books), &store).run();
        store.disk().full_at = Some(full_at);
        let error = job().await.unwrap_err();
        assert_eq!(error.kind(), RunErrorKind::Checkpoint);
        let message = error.to_string();
        assert!(
            message.starts_with("the checkpoint in memory cannot be written"),
            "{message}"
        );

        store.disk().full_at = None;
        job().await.unwrap();
        assert_eq!(bank.doubled(), [0; 0]);
        let all = HashSet::<u64>::from_iter([books.paid(), books.set_aside()].concat());
        assert_eq!(all.len(), 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_is_not_attempt_time() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    store.disk().sync_time = Some(ms(15));
    let charge = declared(bank.clone()).timeout(ms(35));
    let job = input(50).then(charge).to(receipts(books.clone()));
    stored(job, &store).run().await.unwrap();
    assert_eq!(books.paid(), upto(50));
}

#[tokio::test(start_paused = true)]
async fn with_no_dead_letter_sink_a_write_in_doubt_stops_the_job_and_says_what_to_do() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let charge = || declared(bank.clone());
    let job = |charge| stored(input(10).then(charge).to(receipts(books.clone())), &store);
    assert!(kill_after(60, job(charge())).await.is_none());

    let error = job(charge()).run().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.verdict()),
        (RunErrorKind::InDoubt, Unknown)
    );
    assert!(error.to_string().contains("`.dead_letters(..)`"), "{error}");
    assert_eq!(bank.doubled(), [0; 0]);

    job(charge().at_least_once()).run().await.unwrap();
    assert_eq!(books.paid(), upto(10));
}

#[tokio::test(start_paused = true)]
async fn more_than_a_hundred_writes_in_doubt_are_no_row_of_failures() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let job = || stored(pay(input(400), Way::Declared, 200, &bank, &books), &store);
    assert!(kill_after(15, job()).await.is_none());
    let report = job().run().await.unwrap();
    assert_eq!(report.node("declared").unwrap().unknown, 200);
    assert!(report.elapsed() < secs(1));
}

#[tokio::test(start_paused = true)]
async fn an_older_checkpoint_and_a_lost_journal_are_refused() {
    let (store, bank, books) = (Memory::default(), Bank::default(), Books::default());
    let job = || stored(pay(input(1000), Way::Edge, 4, &bank, &books), &store);
    kill_after(500, job()).await;
    let older = store.disk().checkpoint.clone();
    kill_after(500, job()).await;

    let newer = std::mem::replace(&mut store.disk().checkpoint, older);
    let error = job().run().await.unwrap_err().to_string();
    assert!(error.contains("is older than its journal"), "{error}");

    store.disk().checkpoint = newer;
    store.disk().entries.clear();
    let error = job().run().await.unwrap_err().to_string();
    assert!(error.contains("has lost its journal"), "{error}");
    assert_eq!(bank.doubled(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_node_and_a_new_flatten_are_refused() {
    let (store, rig) = (
        Memory::default(),
        Rig::with_sink(Faults::new().latency(ms(10))),
    );
    let end = |items: Pipeline<u64>| stored(items.to(rig.store()), &store);
    kill_after(300, end(input(100).then(rig.echo()))).await;

    let renamed = end(input(100).then(rig.echo().name("new"))).run().await;
    assert!(
        renamed
            .unwrap_err()
            .to_string()
            .contains("give it `.name(\"echo\")`")
    );
    let flattened = end(input(100).then(rig.echo()).map(Some).flatten())
        .run()
        .await;
    assert!(flattened.unwrap_err().to_string().contains("`flatten`"));
    let with_a_fix = input(100).then(rig.echo()).then(rig.echo().name("fix"));
    end(with_a_fix).run().await.unwrap();
}

#[sink]
async fn keyed(item: u64, seen: &Log<(u64, Key)>, #[context] cx: &Context) {
    seen.push((item, cx.key()));
    if seen.values().len() == 20 {
        sleep(secs(3600)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_parts_of_a_hash_set_keep_their_keys() {
    let (store, seen) = (Memory::default(), Log::default());
    let parts = || input(1).map(|_| HashSet::<u64>::from_iter(0..20)).flatten();
    kill_after(1000, stored(parts().to(keyed(seen.clone())), &store)).await;
    stored(parts().to(keyed(seen.clone())), &store)
        .run()
        .await
        .unwrap();
    assert_eq!(seen.values().len(), 40);
    assert_eq!(HashSet::<_>::from_iter(seen.values()).len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_letter_has_its_position_and_the_record_that_it_came_from() {
    let (store, books) = (Memory::default(), Books::default());
    let rig = Rig::new(Faults::new().poison([70, 71], Permanent));
    let parts = input(10)
        .keep_original()
        .map(|it| vec![it * 10, it * 10 + 1])
        .flatten();
    let job = parts
        .then(rig.echo().dead_letters(letters(books.clone())))
        .discard();
    stored(job, &store).run().await.unwrap();

    let [first, second] = &books.letters.values()[..] else {
        panic!("two letters");
    };
    assert_ne!(first.id, second.id);
    assert_eq!(first.position.as_deref(), Some("7"));
    assert_eq!(first.originals, second.originals);
    assert_eq!(first.originals[0].json, "7");
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Odd {
    floats: Vec<f64>,
    by_pair: BTreeMap<(u8, u8), Option<u128>>,
}

#[transform(remember, blocking)]
fn odd(item: u64, calls: &Log<u64>) -> Odd {
    calls.push(item);
    Odd {
        floats: vec![0.1 + 0.2, f64::INFINITY, f64::MIN_POSITIVE],
        by_pair: BTreeMap::from([((1, 2), Some(u128::MAX)), ((3, 4), None)]),
    }
}

#[sink]
fn unless(result: Odd, results: &Log<Odd>, fails: bool) -> io::Result<()> {
    results.push(result);
    fails.then(|| io::Error::other("down")).map_or(Ok(()), Err)
}

#[tokio::test]
async fn a_result_comes_back_from_a_file_as_it_was() {
    let (folder, calls, results) = (Folder::new(), Log::default(), Log::default());
    let job = |fails| {
        input(1)
            .then(odd(calls.clone()))
            .to(unless(results.clone(), fails))
    };
    folder.run(job(true)).await.unwrap_err();
    folder.run(job(false)).await.unwrap();
    assert_eq!(calls.values(), [0]);
    assert_eq!(results.values()[0], results.values()[1]);
}

#[tokio::test(start_paused = true)]
async fn a_result_of_another_type_is_bought_again_and_its_write_is_not_made_again() {
    #[transform(name = "node")]
    async fn words(item: &u64) -> String {
        item.to_string()
    }

    for (writes, expected) in [(false, Ok(())), (true, Err(RunErrorKind::InDoubt))] {
        let (store, down) = (
            Memory::default(),
            Rig::with_sink(Faults::new().poison([0], Fatal)),
        );
        let first = input(1)
            .then(words().remember().idempotent(!writes))
            .map(|_| 0);
        stored(first.to(down.store()), &store)
            .run()
            .await
            .unwrap_err();

        let rig = Rig::default();
        let second = input(1)
            .then(rig.echo().name("node").remember())
            .to(rig.store());
        let result = stored(second, &store).run().await;
        assert_eq!(result.map(drop).map_err(|it| it.kind()), expected);
        assert_eq!(rig.service.items().len(), usize::from(!writes));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_paid_for_is_let_finish_when_a_later_node_fails() {
    let (store, bank) = (Memory::default(), Bank::default());
    let job = |rig: Rig| {
        stored(
            input(40).then(buy(bank.clone(), u64::MAX)).to(rig.store()),
            &store,
        )
        .run()
    };
    job(Rig::with_sink(Faults::new().poison([9], Fatal)))
        .await
        .unwrap_err();
    job(Rig::default()).await.unwrap();
    assert_eq!(sorted(bank.charges.values()), upto(40));
}
