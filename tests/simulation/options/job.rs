//! Builds a case's job, and runs it until it has finished.

use std::{io, mem};

use futures::future::join_all;
use steadline::checkpoint::Checkpoint;
use steadline::{
    DeadLetter, Failure, Job, Marked, Output, Pipeline, Quota, Rate, Report, RunError, Settlement,
    WritePolicy, sink, source, transform,
};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Duration, sleep, timeout};

use super::case::{Case, Input, Stop, Write, weight};
use super::memory::Memory;
use super::service::{History, Service, ms};

/// Longer than any run that does not hang.
const HUNG: Duration = Duration::from_secs(6 * 60 * 60);

#[source]
async fn input(#[output] out: &mut Output<u64>, service: &Service) -> anyhow::Result<()> {
    if service.case.input == Input::Checkpoint {
        let mut out = out.positions::<u64>()?;
        for item in out.resume_after().map_or(0, |last| last + 1)..service.case.items {
            out.send(item, item).await?;
        }
        return Ok(());
    }
    let (broker, acknowledged) = (service.clone(), service.history().acknowledged.clone());
    let mut out = out.track(move |items: Vec<u64>, settlement| {
        let broker = broker.clone();
        async move {
            sleep(ms(5)).await;
            if settlement == Settlement::Settled {
                broker.history().acknowledged.extend(items);
            }
            io::Result::Ok(())
        }
    });
    for item in (0..service.case.items).filter(|it| !acknowledged.contains(it)) {
        out.send(item, item, item).await?;
    }
    Ok(())
}

/// Makes `call` an edge's write, if the case says so.
async fn send<T, F>(service: &Service, call: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Marked>>,
{
    let edge = WritePolicy::new().retries(0);
    match service.case.write {
        Some(Write::Edge) => Ok(edge.call(call).await?),
        _ => Ok(call().await?),
    }
}

#[transform(name = "node")]
async fn one(part: &u64, service: &Service) -> Result<u64, Failure> {
    let parts = [*part];
    send(service, || async { service.call(&parts).await?.remove(0) }).await
}

#[transform(name = "node", batch = 2)]
async fn many(parts: &[u64], service: &Service) -> Result<Vec<Result<u64, Marked>>, Failure> {
    send(service, || service.call(parts)).await
}

#[sink]
fn outputs(whole: (u64, Vec<u64>), service: &Service) {
    service.history().outputs.push(whole);
}

#[sink]
fn letters(letter: DeadLetter<u64>, service: &Service) {
    service.history().letters.push(letter);
}

fn call_each(parts: Pipeline<u64>, service: &Service, is_last: bool) -> Pipeline<u64> {
    let case = service.case.clone();
    let mut quota = case.quota.map(|[calls, units]| {
        let quota = Quota::new().calls(Rate::per_second(calls));
        quota.units(Rate::per_second(units))
    });
    if let Some(budget) = case.budget.filter(|_| !is_last) {
        quota = Some(quota.unwrap_or_default().budget(budget));
    }
    macro_rules! with_options {
        ($node:expr) => {{
            let mut node = ($node.concurrency(case.concurrency).ordered(case.ordered))
                .idempotent(case.write != Some(Write::Declared))
                .timeout(case.timeout.map(ms));
            if let Some(window) = case.window {
                node = node.window(window);
            }
            if let Some(bytes) = case.max_bytes {
                node = node.bytes(weight).max_bytes(bytes);
            }
            if let Some(quota) = quota {
                node = node.cost(weight).quota(quota);
            }
            if let Some(deadline) = case.deadline {
                node = node.deadline(ms(deadline));
            }
            if case.remember {
                node = node.remember();
            }
            if case.keys.is_some() {
                node = node.order_by(move |part| case.key(*part));
            }
            parts.then(node.dead_letters(letters(service.clone())))
        }};
    }
    match case.batch {
        None => with_options!(one(service.clone())),
        Some((size, linger)) => with_options!(many(service.clone()).batch(size).linger(ms(linger))),
    }
}

fn job(service: &Service, store: &Memory, is_last: bool) -> Job {
    let (case, items) = (service.case.clone(), Pipeline::new(input(service.clone())));
    let call_each = |parts| call_each(parts, service, is_last);
    let wholes = match case.has_parts {
        true => (items.map(move |it| (it, case.parts(it)))).each_part(call_each),
        false => call_each(items.map(|it| it * 10)).map(|it| (it / 10, vec![it])),
    };
    let job = wholes.to(outputs(service.clone())).seed(service.case.seed);
    match service.case.input {
        Input::Checkpoint => job.checkpoint(Checkpoint::in_store(store.clone()).every(ms(300))),
        Input::Queue { .. } => job.store(store.clone()),
    }
}

async fn until(stop: Option<Stop>, job: Job) -> Option<Result<Report, RunError>> {
    match stop {
        Some(Stop::PowerCut { at }) => timeout(ms(at), job.run()).await,
        Some(Stop::Signal { at, grace }) => {
            timeout(HUNG, job.run_until(sleep(ms(at)), ms(grace))).await
        }
        Some(Stop::FullDisk { .. }) | None => timeout(HUNG, job.run()).await,
    }
    .ok()
}

pub(super) fn run(case: &Case) -> History {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let (service, store) = (Service::new(case), Memory::default());
        store.disk().sync_time = Some(ms(case.sync_time));
        for stop in case.stops.iter().copied().map(Some).chain([None]) {
            let (so_far, first) = (store.disk().syncs, service.history().results.len());
            store.disk().full_at = match stop {
                Some(Stop::FullDisk { syncs }) => Some(so_far + syncs),
                _ => None,
            };
            let copy = |run| until(stop, job(&service.for_run(run), &store, stop.is_none()));
            let results = join_all((first..).take(case.copies()).map(copy)).await;
            service.history().results.extend(results);
            sleep(ms(1)).await;
            service.history().tasks_left += Handle::current().metrics().num_alive_tasks();
        }
        let mut history = mem::take(&mut *service.history());
        history.entries_left = store.disk().entries.len();
        history
    })
}
