//! Locks: renewing them, losing them, and giving them back.

use std::time::{Duration, SystemTime};

use steadline::{Failure, Marked, Pipeline, Verdict, sink};

use crate::mock::{Mock, QUEUE};
use crate::rig::{Desk, LONG, PATIENCE, queue, then_empty, until};

#[tokio::test]
async fn locks_are_renewed_through_a_pause_and_a_throttle_even_for_late_arrivals() {
    let (mock, desk) = (Mock::new(Duration::from_secs(30)).await, Desk::default());
    mock.state().busy_renewals = 1;
    mock.fill(0..60);
    desk.hold(true);
    let script = async {
        // The pipeline is full with these, and the link has credit left.
        until(|| mock.state().entity(QUEUE).locked() == 60).await;
        mock.fill(60..70);
        let is_renewed = |mock: &Mock| {
            mock.state()
                .entity(QUEUE)
                .messages
                .values()
                .all(|it| it.renewals > 0)
        };
        until(|| is_renewed(&mock)).await;
        desk.hold(false);
    };
    desk.empty(&mock, queue(&mock), script).await.unwrap();

    assert!(desk.begun().into_iter().eq(0..70));
    let mut state = mock.state();
    assert_eq!((state.busy_renewals, state.connections), (0, 1));
    assert_eq!(state.entity(QUEUE).deliveries, 70);
}

#[tokio::test]
async fn a_message_whose_lock_is_lost_is_not_started() {
    let (mock, desk) = (Mock::new(Duration::from_secs(6)).await, Desk::default());
    mock.fill(0..5);
    desk.hold(true);
    let script = async {
        until(|| mock.state().entity(QUEUE).locked() == 5 && !desk.begun().is_empty()).await;
        {
            // Another consumer has got them, and finished them.
            let mut state = mock.state();
            state.entity(QUEUE).expire(SystemTime::now() + LONG);
            state.entity(QUEUE).messages.clear();
        }
        mock.fill(5..10);
        // The source has room for these only once it has given the others up.
        until(|| mock.state().entity(QUEUE).locked() == 5).await;
        desk.hold(false);
    };
    let job = desk.after(Pipeline::new(queue(&mock).prefetch(5).source()));
    job.run_until(then_empty(&mock, script), PATIENCE)
        .await
        .unwrap();
    assert_eq!(desk.begun().iter().filter(|it| **it < 5).count(), 1);
    assert!((5..10).all(|it| desk.begun().contains(&it)));
}

#[tokio::test]
async fn a_clock_that_is_ahead_of_the_services_does_not_stop_the_source() {
    let (mock, desk) = (Mock::new(Duration::from_secs(20)).await, Desk::default());
    mock.state().lag = LONG;
    mock.fill(0..3);
    desk.empty(&mock, queue(&mock), async {}).await.unwrap();
    assert!((0..3).all(|it| desk.begun().contains(&it)));
}

#[sink]
async fn is_down(_number: u64) -> Result<(), Failure> {
    Err(Marked::new(std::fmt::Error, Verdict::Exhausted).into())
}

#[tokio::test]
async fn runs_that_fail_give_a_message_back_at_once_and_do_not_use_up_its_deliveries() {
    let mock = Mock::new(LONG).await;
    mock.fill([7]);
    for _ in 0..12 {
        let job = Pipeline::new(queue(&mock).source::<u64>()).to(is_down());
        assert_eq!(job.await.unwrap_err().verdict(), Verdict::Exhausted);
        assert_eq!(mock.state().entity(QUEUE).locked(), 0);
    }
    let mut state = mock.state();
    let queue = state.entity(QUEUE);
    assert_eq!((queue.deliveries, queue.messages[&1].returns), (12, 0));
}
