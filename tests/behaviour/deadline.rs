//! A deadline for one item, over all its attempts and waits.

use steadline::Verdict::*;
use steadline::testing::{Fault, Faults};
use steadline::{Marked, transform};

use crate::rig::*;

#[transform(deadline = "1s", item_retry = retries(100), concurrency = 4)]
async fn in_time(item: &u64, faults: &Faults) -> Result<u64, Marked> {
    faults.call(*item, async { *item }).await
}

#[tokio::test(start_paused = true)]
async fn it_ends_an_items_retries_its_call_and_its_wait() {
    for fault in [
        Fault::from(Transient),
        Fault::Hang,
        Throttled(Some(secs(600))).into(),
    ] {
        let faults = Faults::new().poison([0], fault);
        let error = numbers(1)
            .then(in_time(faults))
            .collect()
            .await
            .unwrap_err();
        assert_eq!(error.index(), Some(0));
        assert!(
            (secs(1)..ms(1005)).contains(&error.report().elapsed()),
            "{error:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_counts_from_the_items_own_first_call() {
    let faults = Faults::new()
        .latency(ms(400))
        .fail(0..100, 1, Transient)
        .poison([50], Fault::Hang);
    let rig = Rig::default();
    rig.run(
        numbers(100).then(
            in_time(faults)
                .concurrency(100)
                .window(100)
                .dead_letters(rig.review()),
        ),
    )
    .await
    .unwrap();
    assert_eq!(rig.letters(), [50]);

    let (rig, slow) = (Rig::default(), Faults::new().latency(ms(900)));
    rig.run(numbers(100).then(in_time(slow))).await.unwrap();
    assert_eq!(rig.rows(), upto(100));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_it_cuts_off_is_unknown() {
    let faults = Faults::new().poison([0], Fault::Hang);
    let error = in_time(faults).idempotent(false).call(0).await.unwrap_err();
    assert_eq!(error.verdict(), Unknown);
}

#[tokio::test(start_paused = true)]
async fn no_restart_calls_an_item_whose_time_is_up() {
    let faults = Faults::new().poison([0], Fault::Hang);
    let job = numbers(1).then(in_time(faults.clone()).node_restart(3));
    let ended = tokio::time::timeout(secs(3600), job.discard().run()).await;
    ended.unwrap().unwrap_err();
    assert_eq!(faults.items(), [0]);
}
