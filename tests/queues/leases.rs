//! What a source holds: how much, for how long, and what happens when a lease is lost or the run stops.

use std::time::Duration;

use steadline::{Backoff, Context, Jitter, Job, Pipeline, Verdict, sink, transform};
use steadline_connectors::broker::Message;
use steadline_connectors::queue::Resilience;
use tokio::time::{Instant, sleep, timeout};

use crate::rig::Treat::*;
use crate::rig::*;

fn job<const BOUND: bool>(broker: &Broker<BOUND>, to: &Store) -> Job {
    Pipeline::new(broker.queue().source::<u64>()).to(store(to.clone()))
}

async fn outage<const BOUND: bool>(broker: &Broker<BOUND>, length: Duration) {
    broker.state().is_down = true;
    sleep(length).await;
    broker.state().is_down = false;
}

#[tokio::test(start_paused = true)]
async fn leases_are_renewed_while_the_pipeline_is_paused_and_the_rest_is_left_to_others() {
    let (broker, to) = (<Broker>::holding(0..2000), Store::new(|_| Hold));
    let script = async {
        sleep(LEASE * 20).await;
        let held = broker.state().model.hidden();
        assert!((1..300).contains(&held), "{held}");
        assert!(
            broker
                .state()
                .model
                .jobs
                .iter()
                .all(|it| it.deliveries <= 1)
        );
        to.treat(|_| Write);
        broker.is_empty().await;
    };
    during(job(&broker, &to), script).await.unwrap();
    assert_eq!(sorted(to.calls.all()), upto(2000));
}

#[tokio::test(start_paused = true)]
async fn leases_are_renewed_while_a_run_that_has_stopped_finishes_its_work() {
    let (broker, to) = (<Broker>::holding(0..3), Store::new(|_| Hold));
    let run = job(&broker, &to).run_until(sleep(secs(5)), LEASE * 9);
    let script = async {
        sleep(LEASE * 4).await;
        assert_eq!(broker.state().model.hidden(), 3);
        to.treat(|_| Write);
    };
    tokio::join!(run, script).0.unwrap();
    assert_eq!((to.written.all(), broker.numbers()), (upto(3), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_that_keeps_up_is_not_held_to_one_receive_at_a_time() {
    let (broker, to) = (<Broker>::holding(0..3000), Store::new(|_| Write));
    let began = Instant::now();
    let script = async {
        broker.is_empty().await;
        // One at a time, the receives alone would take 6 s of the paused clock.
        assert!(began.elapsed() < secs(2), "{:?}", began.elapsed());
    };
    during(job(&broker, &to), script).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_any_moment_leaves_nothing_hidden_and_nothing_written_in_the_queue() {
    for millis in (0..400).step_by(7).chain([1015, 1045, 1300]) {
        let (broker, to) = (<Broker>::holding(0..300), Store::new(|_| Write));
        let stop = async {
            sleep(Duration::from_millis(millis)).await;
            broker.fill(300..305, |_| None);
        };
        during(job(&broker, &to), stop).await.unwrap();
        sleep(secs(2)).await;
        assert_eq!(broker.state().model.hidden(), 0);
        assert_eq!(
            sorted([to.written.all(), broker.numbers()].concat()),
            upto(305)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_fails_releases_what_it_held() {
    let broker = <Broker>::holding(0..500);
    let to = Store::new(|it| if it == 100 { Fail } else { Write });
    job(&broker, &to).run().await.unwrap_err();
    assert_eq!(broker.state().model.hidden(), 0);
    assert_eq!(
        sorted([to.written.all(), broker.numbers()].concat()),
        upto(500)
    );
}

async fn lost_to_another<const BOUND: bool>() {
    let (broker, to) = (Broker::<BOUND>::holding(0..20), Store::new(|_| Hold));
    let script = async {
        sleep(secs(5)).await;
        outage(&broker, LEASE * 2).await;
        broker.state().model.jobs.clear();
        to.treat(|_| Write);
        sleep(LEASE).await;
    };
    during(job(&broker, &to), script).await.unwrap();
    assert_eq!(to.calls.all(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_lease_is_lost_is_not_started() {
    lost_to_another::<false>().await;
    lost_to_another::<true>().await;
}

async fn back_again<const BOUND: bool>(meanwhile: fn(u64) -> Treat) {
    let (broker, to) = (Broker::<BOUND>::default(), Store::new(|_| Hold));
    broker.fill(0..20, |_| Some(0));
    let script = async {
        sleep(secs(5)).await;
        let meanwhile = async {
            sleep(LEASE * 2).await;
            to.treat(meanwhile);
        };
        tokio::join!(outage(&broker, LEASE * 3), meanwhile);
        sleep(LEASE).await;
        to.treat(|_| Write);
        broker.is_empty().await;
    };
    during(job(&broker, &to), script).await.unwrap();
    assert_eq!(to.calls.all(), upto(20));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_comes_back_goes_through_once_and_in_its_order() {
    for meanwhile in [|_| Hold, |_| Write] {
        back_again::<false>(meanwhile).await;
        back_again::<true>(meanwhile).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_finished_while_acknowledgements_were_stuck_does_not_go_through_again() {
    let (broker, to) = (<Broker>::holding(0..20), Store::new(|_| Hold));
    // The receive fails first, so it is repeated before the acknowledgement is.
    let backoff = Backoff::constant(secs(60));
    let slow = Resilience::default().source(|it| it.backoff(backoff).jitter(Jitter::None));
    let source = broker.queue().resilience(slow).source::<u64>();
    let script = async {
        sleep(secs(5)).await;
        let meanwhile = async {
            sleep(secs(40)).await;
            to.treat(|it| if it == 0 { Write } else { Hold });
            sleep(secs(1)).await;
            to.treat(|_| Write);
        };
        tokio::join!(outage(&broker, secs(50)), meanwhile);
        broker.is_empty().await;
    };
    let job = Pipeline::new(source).to(store(to.clone()).concurrency(20));
    during(job, script).await.unwrap();
    assert_eq!(sorted(to.calls.all()), upto(20));
}

#[transform(timeout = "24h")]
async fn wait_at(number: &u64, at: u64, until: Instant) -> u64 {
    if *number == at {
        tokio::time::sleep_until(until).await;
    }
    *number
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_still_in_the_pipeline_does_not_overtake_one_that_was_left_out() {
    let (broker, to) = (
        <Broker>::default(),
        Store::new(|it| if it == 2 { Hold } else { Write }),
    );
    broker.fill(0..10, |_| Some(0));
    let numbers = Pipeline::new(broker.queue().source::<u64>());
    let numbers = numbers.then(wait_at(5, Instant::now() + LEASE * 5));
    let script = async {
        sleep(secs(5)).await;
        let meanwhile = async {
            sleep(LEASE * 2).await;
            to.treat(|_| Write);
        };
        tokio::join!(outage(&broker, LEASE * 3), meanwhile);
        broker.is_empty().await;
    };
    during(numbers.to(store(to.clone())), script).await.unwrap();
    assert_eq!(to.written.all(), upto(10));
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_over_five_minutes_fails_the_run_and_short_ones_do_not_add_up() {
    let (broker, to) = (<Broker>::holding(0..5), Store::new(|_| Write));
    let began = Instant::now();
    let script = async {
        for length in [280, 280, 3000] {
            sleep(secs(20)).await;
            outage(&broker, secs(length)).await;
        }
    };
    let error = during(job(&broker, &to), script).await.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Exhausted);
    assert!((900..940).contains(&began.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn batches_that_hold_the_whole_prefetch_do_not_linger() {
    for shared_by in [1, 2] {
        let (broker, batches) = (<Broker>::holding(0..1000), Log::default());
        let numbers = Pipeline::new(broker.queue().prefetch(100).source::<u64>());
        let sink = || bulk(batches.clone(), u64::MAX);
        let job = match shared_by {
            1 => numbers.to(sink()),
            _ => {
                let mut routes = numbers.route();
                let even = routes.when(|it| it % 2 == 0).to(sink());
                even.and(routes.otherwise().to(sink()))
            }
        };
        during(job, broker.is_empty()).await.unwrap();
        assert_eq!(broker.state().most_hidden, 100);
        assert!(batches.all().iter().all(|it| it.len() == 100 / shared_by));
    }
}

#[transform]
async fn slowly(number: &u64) -> u64 {
    sleep(Duration::from_millis(100)).await;
    *number
}

#[tokio::test(start_paused = true)]
async fn a_batch_behind_a_slow_node_still_takes_the_whole_prefetch() {
    let (broker, batches) = (<Broker>::holding(0..100), Log::default());
    let numbers = Pipeline::new(broker.queue().prefetch(20).source::<u64>());
    let job = numbers.then(slowly()).to(bulk(batches.clone(), u64::MAX));
    during(job, broker.is_empty()).await.unwrap();
    assert_eq!(Vec::from_iter(batches.all().iter().map(Vec::len)), [20; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_cannot_work_is_refused() {
    let broker = <Broker>::holding(0..1);
    for queue in [broker.queue().prefetch(0), broker.queue().max_deliveries(2)] {
        let job = Pipeline::new(queue.source::<u64>()).discard();
        assert_eq!(job.run().await.unwrap_err().verdict(), Verdict::Fatal);
    }
}

#[sink]
async fn note_key(_number: &u64, #[context] cx: &Context, keys: &Log<String>) {
    keys.push(cx.key().to_string());
}

#[tokio::test(start_paused = true)]
async fn messages_that_differ_only_in_a_property_have_different_keys() {
    let (broker, keys) = (<Broker>::default(), Log::default());
    for kind in ["paid", "refunded", "paid"] {
        let mut message = Message::new("1").with_id("order-1");
        message.properties.kind = Some(kind.into());
        broker.state().model.send(message);
    }
    let job = Pipeline::new(broker.queue().source::<u64>()).to(note_key(keys.clone()));
    during(job, broker.is_empty()).await.unwrap();
    let keys = keys.all();
    assert!(keys[0] != keys[1] && keys[0] == keys[2], "{keys:?}");
}

#[tokio::test(start_paused = true)]
async fn an_extension_that_gets_no_answer_is_made_again_in_time() {
    let (broker, to) = (<Broker>::holding(0..20), Store::new(|_| Hold));
    broker.state().loses_extension = true;
    let script = async {
        sleep(LEASE * 4).await;
        let once = broker
            .state()
            .model
            .jobs
            .iter()
            .all(|it| it.deliveries == 1);
        assert!(once && !broker.state().loses_extension);
        to.treat(|_| Write);
        broker.is_empty().await;
    };
    during(job(&broker, &to), script).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_does_not_answer_a_close_does_not_hold_up_the_end() {
    let (from, to) = (<Broker>::holding(0..3), <Broker>::default());
    from.state().hangs_at_close = true;
    to.state().hangs_at_close = true;
    let numbers = Pipeline::new(from.queue().source::<u64>());
    let job = numbers.take(3).to(to.queue().sink::<u64>());
    timeout(secs(60), job.run()).await.unwrap().unwrap();
    assert_eq!(to.numbers(), upto(3));
}
