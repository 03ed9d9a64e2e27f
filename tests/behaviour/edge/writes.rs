//! A write that may have landed is never repeated, by its own edge or by anything around it.

use std::io;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use steadline::{Pipeline, Verdict, transform};
use tokio::time::timeout;

use super::Reply::{Fine, Hangs, Says};
use super::{INVALID, READS, REFUSED, RESET, Reply, Service, WRITES, secs, throttled};

#[tokio::test(start_paused = true)]
async fn a_write_repeats_only_what_was_turned_away() {
    for (replies, verdict, attempts) in [
        (&[REFUSED, throttled(1), RESET][..], Verdict::Unknown, 3),
        (&[Hangs], Verdict::Unknown, 1),
        (&[Says(Verdict::Exhausted)], Verdict::Unknown, 1),
        (&[Says(Verdict::Broken)], Verdict::Unknown, 1),
        (&[REFUSED], Verdict::Exhausted, 4),
        (&[REFUSED, INVALID], Verdict::Permanent, 2),
        (&[Says(Verdict::Fatal)], Verdict::Fatal, 1),
    ] {
        let service = Service::new(replies);
        let error = WRITES.call(|| service.ask()).await.unwrap_err();
        assert_eq!((error.verdict(), service.calls()), (verdict, attempts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_repeats_like_a_read_and_remembers_its_doubt() {
    for (replies, verdict, attempts) in [
        (&[RESET, Hangs, Fine][..], None, 3),
        (&[RESET, REFUSED], Some(Verdict::Unknown), 4),
        (&[RESET, INVALID], Some(Verdict::Unknown), 2),
        (&[REFUSED], Some(Verdict::Exhausted), 4),
        (&[INVALID], Some(Verdict::Permanent), 1),
    ] {
        let service = Service::new(replies);
        let error = WRITES.call_keyed(|| service.ask()).await.err();
        let found = error.map(|error| error.verdict());
        assert_eq!((found, service.calls()), (verdict, attempts));
    }
}

pub(super) type Script = fn(Service) -> BoxFuture<'static, io::Result<usize>>;

#[transform(item_retry = 2, timeout = "10m")]
async fn scripted(_item: &u8, script: Script, service: Service) -> io::Result<usize> {
    script(service).await
}

#[transform(item_retry = 2, idempotent = false, node_restart = 1)]
async fn declared_write(_item: &u8, service: &Service) -> io::Result<usize> {
    Ok(READS.call(|| service.ask()).await?)
}

/// The verdict with which a node that runs `script` fails, and the calls that the service got.
pub(super) async fn in_node(replies: &[Reply], script: Script) -> (Verdict, usize) {
    let service = Service::new(replies);
    let pipeline = Pipeline::iter([0]).then(scripted(script, service.clone()));
    let error = pipeline.collect().await.unwrap_err();
    (error.verdict(), service.calls())
}

fn write_then_ask(service: Service) -> BoxFuture<'static, io::Result<usize>> {
    Box::pin(async move {
        _ = WRITES.call(|| service.ask()).await;
        service.ask().await
    })
}

#[tokio::test(start_paused = true)]
async fn four_attempts_stay_four_under_item_retry() {
    let read: Script = |service| async move { Ok(READS.call(|| service.ask()).await?) }.boxed();
    assert_eq!(in_node(&[RESET], read).await, (Verdict::Exhausted, 4));
}

#[tokio::test(start_paused = true)]
async fn a_node_is_not_repeated_once_a_write_may_have_landed() {
    for replies in [[Fine, REFUSED], [RESET, REFUSED], [Fine, Hangs]] {
        assert_eq!(
            in_node(&replies, write_then_ask).await,
            (Verdict::Unknown, 2)
        );
    }
    let fatal = in_node(&[Fine, Says(Verdict::Fatal)], write_then_ask).await;
    assert_eq!(fatal, (Verdict::Fatal, 2));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_had_no_effect_leaves_the_node_free_to_repeat() {
    let replies = [INVALID, RESET, INVALID, RESET, INVALID, RESET];
    assert_eq!(
        in_node(&replies, write_then_ask).await,
        (Verdict::Transient, 6)
    );
    assert_eq!(
        in_node(&[REFUSED], write_then_ask).await,
        (Verdict::Refused, 15)
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_write_counts_only_if_it_was_in_mid_attempt() {
    let impatient: Script = |service| {
        async move { Ok(timeout(secs(1), WRITES.call(|| service.ask())).await??) }.boxed()
    };
    assert_eq!(in_node(&[Hangs], impatient).await, (Verdict::Unknown, 1));
    assert_eq!(
        in_node(&[throttled(60)], impatient).await,
        (Verdict::Transient, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_is_not_made_afresh_unless_it_is_proven_not_to_have_landed() {
    let keyed: Script = |service| {
        Box::pin(async move {
            WRITES.call_keyed(|| service.ask()).await?;
            service.ask().await
        })
    };
    assert_eq!(
        in_node(&[RESET, Fine, REFUSED], keyed).await,
        (Verdict::Unknown, 3)
    );

    let disproved: Script = |service| {
        Box::pin(async move {
            let policy = WRITES;
            let mut call = policy.start_keyed();
            while let Err(error) = call.attempt(service.ask()).await {
                if error.verdict() == Verdict::Permanent {
                    call.nothing_landed();
                }
                call.retry(error).await?;
            }
            Ok(0)
        })
    };
    assert_eq!(
        in_node(&[RESET, INVALID], disproved).await,
        (Verdict::Permanent, 2)
    );
    assert_eq!(in_node(&[RESET], disproved).await, (Verdict::Unknown, 4));
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_edge_notices_only_its_own_attempt() {
    let (writer, reader) = (Service::new(&[Fine, RESET]), Service::new(&[Hangs, Fine]));
    let policy = READS;
    let [wrote, read] = [&writer, &reader].map(|service| {
        let writes = Arc::ptr_eq(&service.calls, &writer.calls);
        policy.call(move || match writes {
            true => write_then_ask(service.clone()),
            false => service.ask().boxed(),
        })
    });
    let results = join_all([read, wrote]).await;
    assert_eq!(*results[0].as_ref().unwrap(), 1);
    assert_eq!(results[1].as_ref().unwrap_err().verdict(), Verdict::Unknown);
    assert_eq!(writer.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn exhausted_is_safe_for_a_declared_write_only_if_every_attempt_was_refused() {
    for (replies, verdict, calls) in [
        (&[REFUSED][..], Verdict::Exhausted, 8),
        (&[RESET, REFUSED], Verdict::Unknown, 4),
    ] {
        let service = Service::new(replies);
        let pipeline = Pipeline::iter([0]).then(declared_write(service.clone()));
        let error = pipeline.collect().await.unwrap_err();
        assert_eq!((error.verdict(), service.calls()), (verdict, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_stops_a_repeat_does_not_erase_the_doubt() {
    let service = Service::new(&[RESET]);
    let ruled = |verdict| WRITES.extend(move |_: &io::Error| Some(verdict));
    let (stops, vouches) = (ruled(Verdict::Permanent), ruled(Verdict::Refused));
    for (result, outcome) in [
        (stops.call(|| service.ask()).await, (Verdict::Unknown, 1)),
        (
            stops.call_keyed(|| service.ask()).await,
            (Verdict::Unknown, 1),
        ),
        (
            vouches.call(|| service.ask()).await,
            (Verdict::Exhausted, 4),
        ),
        (
            vouches.call_keyed(|| service.ask()).await,
            (Verdict::Unknown, 4),
        ),
    ] {
        let error = result.unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), outcome);
    }
}
