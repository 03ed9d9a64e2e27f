//! Nodes written without an attribute. The rig's nodes cover the rest.

use std::num::ParseIntError;

use steadline::Verdict::{Permanent, Transient};
use steadline::testing::Faults;
use steadline::{Context, Failure, Node, Pipeline, RunErrorKind, Transform};

use crate::rig::*;

/// Adds up the numbers that it is given.
struct Total(u64);

impl Transform for Total {
    type Item = str;
    type Output = u64;

    async fn call(&mut self, text: &str, _: &Context) -> Result<u64, Failure> {
        self.0 += text.parse::<u64>()?;
        Ok(self.0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_keeps_its_state_and_converts_errors_with_the_question_mark() {
    let rig = Rig::default();
    let pipeline = Pipeline::iter(["1", "2", "three"]).then(Node::transform("total", Total(10)));
    let error = rig.run(pipeline).await.unwrap_err();

    assert_eq!(
        (rig.rows(), error.node(), error.verdict()),
        (vec![11, 13], "total", Permanent)
    );
    assert!(error.downcast_ref::<ParseIntError>().is_some());
}

#[tokio::test(start_paused = true)]
async fn concurrency_needs_a_fork() {
    let error = Node::transform("total", Total(0))
        .concurrency(2)
        .call("1")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.report().nodes()[0].read),
        (RunErrorKind::Options, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn forks_are_neither_opened_nor_closed() {
    let rig = Rig::new(Faults::new().latency(ms(10)));
    rig.run(numbers(8).then(rig.echo().concurrency(4)))
        .await
        .unwrap();
    assert_eq!(rig.resource(ECHO), "open@0 close@20");
}

#[tokio::test(start_paused = true)]
async fn call_runs_one_item_with_its_retries_and_shows_a_failure_that_would_be_hidden() {
    let rig = Rig::new(Faults::new().fail([1], 2, Transient).poison([2], Permanent));
    assert_eq!(rig.echo().call(1_u64).await.unwrap(), 1);
    rig.echo()
        .dead_letters::<u64, _, _, _>(rig.review())
        .call(2_u64)
        .await
        .unwrap_err();
    rig.store().call(3_u64).await.unwrap();
    rig.bulk(9).call(vec![4, 5]).await.unwrap();
    assert_eq!(
        (rig.service.items(), rig.rows(), rig.letters()),
        (vec![1, 1, 1, 2], vec![3, 4, 5], vec![])
    );
}
