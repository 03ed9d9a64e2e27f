//! A write that a crash could double, with nothing to prevent it, is not made.

use steadline::checkpoint::Checkpoint;
use steadline::{Context, RunErrorKind, aggregate, join};

use super::*;
use crate::resume::input;

async fn refusal(job: Job, bank: &Bank) -> String {
    let error = job.run().await.unwrap_err();
    assert_eq!(bank.charges.values(), [0; 0], "{error}");
    error.to_string()
}

#[tokio::test(start_paused = true)]
async fn a_worker_with_no_store_is_told_the_three_ways_out() {
    for way in WAYS {
        let (bank, books, queue) = (Bank::default(), Books::default(), Queue::of(upto(5)));
        let error = refusal(pay(queue.read(), way, 2, &bank, &books), &bank).await;
        for way_out in ["idempotency key", "`.store(..)`", "`.at_least_once()`"] {
            assert!(error.contains(way_out), "{error}");
        }
        assert_eq!((queue.waiting(), books.set_aside()), (upto(5), vec![]));
    }
}

#[transform]
async fn with_key(payment: &u64, bank: &Bank, #[context] cx: &Context) -> anyhow::Result<()> {
    Ok(WritePolicy::new()
        .call_with_key(cx.key(), || bank.charge(*payment))
        .await?)
}

#[tokio::test(start_paused = true)]
async fn a_key_or_at_least_once_needs_no_store_nor_does_an_input_that_comes_once() {
    let (bank, queue) = (Bank::default(), || Queue::of(upto(5)).read());
    queue()
        .then(with_key(bank.clone()))
        .discard()
        .await
        .unwrap();
    queue()
        .then(declared(bank.clone()).at_least_once())
        .discard()
        .await
        .unwrap();
    queue()
        .then(through_edge(bank.clone()).at_least_once())
        .discard()
        .await
        .unwrap();
    Pipeline::iter(0..5)
        .then(declared(bank.clone()))
        .discard()
        .await
        .unwrap();
    assert_eq!(bank.charges.values().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_keys_would_change_is_refused_until_its_input_is_done() {
    let (store, bank, queue) = (Memory::default(), Bank::default(), Queue::of(upto(5)));
    let job = |input: Pipeline<u64>, name| {
        let charged = input.then(with_key(bank.clone()).name(name));
        charged.discard().store(store.clone())
    };
    let killed = tokio::time::timeout(ms(5), job(queue.read(), "charge").run());
    killed.await.unwrap_err();

    let renamed_source = Pipeline::new(messages(queue.clone()).name("orders"));
    let flattened = queue.read().map(|it| vec![it]).flatten();
    for (job, fix) in [
        (job(queue.read(), "pay"), r#"`.name("charge")`"#),
        (job(renamed_source, "charge"), r#"`.name("messages")`"#),
        (job(flattened, "charge"), "put them back"),
    ] {
        let error = refusal(job, &bank).await;
        assert!(error.contains(fix), "{error}");
    }

    let with_one_more = queue.read().then(check(Faults::new()));
    job(with_one_more, "charge").await.unwrap();
    job(Queue::of(vec![5]).read(), "pay").await.unwrap();
    assert_eq!(bank.charges.values(), upto(6));
}

#[transform]
async fn swallows(payment: &u64, bank: &Bank) {
    _ = WritePolicy::new().call(|| bank.charge(*payment)).await;
}

#[transform]
async fn nests(payment: &u64, bank: &Bank) -> anyhow::Result<()> {
    declared(bank.clone()).call(*payment).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refusal_cannot_be_swallowed_or_passed_by_a_nested_run() {
    let (bank, queue) = (Bank::default(), Queue::of(upto(5)));
    refusal(queue.read().then(swallows(bank.clone())).discard(), &bank).await;
    refusal(queue.read().then(nests(bank.clone())).discard(), &bank).await;
    assert_eq!(queue.waiting(), upto(5));
}

#[tokio::test(start_paused = true)]
async fn an_item_that_another_run_would_not_know_is_refused() {
    let (bank, mut queue) = (Bank::default(), Queue::of(upto(5)));
    queue.has_ids = false;
    let batches = || input(5).batch(2, ms(10)).map(|it| it[0]);
    let stored = |job: Job| job.checkpoint(Checkpoint::in_store(Memory::default()));
    for job in [
        queue
            .read()
            .then(declared(bank.clone()))
            .discard()
            .store(Memory::default()),
        queue.read().then(with_key(bank.clone())).discard(),
        stored(batches().then(through_edge(bank.clone())).discard()),
        stored(batches().then(with_key(bank.clone())).discard()),
    ] {
        let error = refusal(job, &bank).await;
        assert!(
            error.contains("a batch, an aggregate or a message with no id"),
            "{error}"
        );
    }
}

#[sink(batch = 2)]
fn batch_key(_: &[u64], #[context] cx: &Context) {
    cx.key();
}

#[tokio::test(start_paused = true)]
async fn a_whole_batch_has_no_key_that_lasts() {
    let queue = Queue::of(upto(5));
    let error = refusal(queue.read().to(batch_key()), &Bank::default()).await;
    assert!(error.contains("`cx.keys()`"), "{error}");
    queue.read().to(batch_key().at_least_once()).await.unwrap();
}

struct Receipt;

#[transform(idempotent = false)]
async fn unstorable(payment: &u64, bank: &Bank) -> io::Result<Receipt> {
    bank.charge(*payment).await.map(|()| Receipt)
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_stored_is_refused_before_the_first_write() {
    let bank = Bank::default();
    let job = input(5).then(unstorable(bank.clone())).discard();
    let error = job
        .checkpoint(Checkpoint::in_store(Memory::default()))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.node()),
        (RunErrorKind::Options, "unstorable")
    );
    assert!(
        error
            .to_string()
            .contains("derive `Serialize` and `Deserialize`")
    );
    assert_eq!(bank.charges.values(), [0; 0]);
}

async fn charge_once(bank: &Bank, payment: u64) -> anyhow::Result<()> {
    Ok(WritePolicy::new().call(|| bank.charge(payment)).await?)
}

#[source]
async fn charging_source(#[output] out: &mut Output<u64>, bank: &Bank) -> anyhow::Result<()> {
    let mut out = out.positions::<u64>()?;
    for payment in 0..5 {
        charge_once(bank, payment).await?;
        out.send(payment, payment).await?;
    }
    Ok(())
}

#[aggregate]
async fn charging_sum(payment: &u64, sum: &mut u64, bank: &Bank) -> anyhow::Result<()> {
    charge_once(bank, *payment).await?;
    *sum += payment;
    Ok(())
}

#[join]
async fn charging_pair(payment: &u64, _account: &u64, bank: &Bank) -> anyhow::Result<()> {
    charge_once(bank, *payment).await
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_source_an_aggregate_or_a_join_is_refused_if_it_could_be_made_again() {
    let (bank, queue) = (Bank::default(), || Queue::of(upto(5)).read());
    let stored = |job: Job| job.checkpoint(Checkpoint::in_store(Memory::default()));
    let sum = |items: Pipeline<u64>| items.aggregate(|_| 0, charging_sum(bank.clone())).discard();
    let pairs = |left: Pipeline<u64>, right: Pipeline<u64>| {
        (left.join(right, |it| *it, |it| *it, charging_pair(bank.clone()))).discard()
    };
    for job in [
        stored(Pipeline::new(charging_source(bank.clone())).discard()),
        stored(sum(input(5))),
        stored(pairs(input(5), input(5))),
        sum(queue()),
        sum(queue()).store(Memory::default()),
        pairs(queue(), numbers(5)),
        pairs(numbers(5), queue()),
    ] {
        let error = refusal(job, &bank).await;
        assert!(error.contains("only transforms and sinks"), "{error}");
    }

    let accepting = charging_sum(bank.clone()).at_least_once();
    for job in [
        stored(Pipeline::new(charging_source(bank.clone()).at_least_once()).discard()),
        queue().aggregate(|_| 0, accepting).discard(),
        Pipeline::new(charging_source(bank.clone())).discard(),
        sum(numbers(5)),
    ] {
        job.await.unwrap();
    }
    assert_eq!(bank.charges.values().len(), 20);
}

#[source]
async fn posting_queue(#[output] out: &mut Output<u64>, bank: &Bank) -> anyhow::Result<()> {
    let acks = bank.clone();
    let mut out = out.track(move |tags: Vec<u64>, _| {
        let bank = acks.clone();
        async move { charge_once(&bank, tags[0]).await }
    });
    charge_once(bank, 0).await?;
    Ok(out.send(1, 1_u64, 1).await?)
}

#[tokio::test(start_paused = true)]
async fn a_queue_may_receive_and_acknowledge_with_writes() {
    let bank = Bank::default();
    let job = Pipeline::new(posting_queue(bank.clone())).discard();
    job.await.unwrap();
    assert_eq!(bank.charges.values(), [0, 1]);
}
