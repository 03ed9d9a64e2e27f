//! What the service's answers mean, for those that moto never gives too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use steadline::Verdict::{self, *};
use steadline::{DeadLetter, Pipeline};
use steadline_connectors::conformance::{Action, Fault, Protocol, Proxy};
use steadline_connectors::sqs::sdk::Config;
use steadline_connectors::sqs::sdk::config::Region;
use steadline_connectors::sqs::{Error, Resilience, Sqs};
use tokio::net::TcpSocket;

use crate::server::*;

/// Gives these answers to the first calls of one kind, and lets moto answer the rest.
#[derive(Clone)]
struct Script(&'static str, Arc<Mutex<VecDeque<(u16, Value)>>>);

impl Protocol for Script {
    fn length(&self, bytes: &[u8]) -> Option<usize> {
        HTTP.length(bytes)
    }

    fn meet(&mut self, request: &[u8], _: Fault) -> Action {
        let is_wanted = String::from_utf8_lossy(request).contains(&format!("AmazonSQS.{}", self.0));
        let answer = is_wanted.then(|| self.1.lock().unwrap().pop_front());
        answer.flatten().map_or(Action::Pass, |(status, body)| {
            let (length, body) = (body.to_string().len(), body.to_string());
            Action::Answer(
                format!("HTTP/1.1 {status} -\r\nContent-Length: {length}\r\n\r\n{body}").into(),
            )
        })
    }
}

async fn scripted(call: &'static str, answers: impl Into<VecDeque<(u16, Value)>>) -> Proxy {
    let proxy = proxy(Script(call, Arc::new(Mutex::new(answers.into())))).await;
    proxy.set_fault(Some(Fault::Refusal));
    proxy
}

fn refusal(code: &str) -> (u16, Value) {
    (400, json!({ "__type": code, "message": "a secret" }))
}

/// The answer to a batch, with each entry's code, which is empty if it succeeded.
fn entries(codes: &[&str]) -> (u16, Value) {
    let entries = codes.iter().enumerate().map(|(id, code)| {
        let is_ours = *code != "InternalError";
        json!({ "Id": id.to_string(), "Code": code, "SenderFault": is_ours, "MessageId": "", "MD5OfMessageBody": "" })
    });
    let (stored, failed): (Vec<_>, Vec<_>) = entries.partition(|it| it["Code"] == "");
    (200, json!({ "Successful": stored, "Failed": failed }))
}

/// Sends four numbers in one call. Returns their letters, and how many reached moto.
async fn send(is_fifo: bool, answers: &[(u16, Value)]) -> (Vec<(u64, Verdict)>, usize) {
    let (queue, letters) = (
        Queue::new(is_fifo, &[]).await,
        Kept::<DeadLetter<u64>>::default(),
    );
    let proxy = scripted("SendMessageBatch", answers.to_vec()).await;
    let sink = sqs(proxy.port())
        .queue(&queue.name)
        .sink::<u64>()
        .linger(GRACE);
    let job = Pipeline::iter(0..4).to(sink.dead_letters(keep(letters.clone())));
    job.run().await.unwrap();
    let count = queue.count().await;
    let letters = letters.lock().unwrap();
    (
        letters.iter().map(|it| (it.item, it.verdict)).collect(),
        count,
    )
}

#[tokio::test]
#[ignore = "needs moto"]
async fn only_the_entries_that_failed_through_no_fault_of_theirs_are_sent_again() {
    let answer = entries(&[
        "InternalError",
        "InvalidMessageContents",
        "",
        "RequestThrottled",
    ]);
    assert_eq!(send(false, &[answer]).await, (vec![(1, Permanent)], 2));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_message_is_not_sent_again_behind_a_later_one_of_its_group() {
    let queue = Queue::new(true, &[]).await;
    let answer = entries(&["", "InternalError", "", "InternalError"]);
    let proxy = scripted("SendMessageBatch", [answer]).await;
    let sink = sqs(proxy.port()).queue(&queue.name).sink::<u64>();
    let error = Pipeline::iter(0..4)
        .to(sink.linger(GRACE))
        .run()
        .await
        .unwrap_err();
    assert_eq!(
        (error.verdict(), error.index(), queue.count().await),
        (Exhausted, Some(1), 1)
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_call_that_is_turned_down_for_one_message_costs_only_that() {
    let answers = [
        refusal("InvalidParameterValue"),
        refusal("InvalidParameterValue"),
    ];
    assert_eq!(send(false, &answers).await, (vec![(0, Permanent)], 3));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_send_that_may_have_been_stored_is_repeated_only_to_a_fifo_queue() {
    let (answers, all) = (
        [(500, json!({}))],
        Vec::from_iter((0..4).map(|it| (it, Unknown))),
    );
    assert_eq!(send(false, &answers).await, (all, 0));
    assert_eq!(send(true, &answers).await, (vec![], 4));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_delete_that_fails_is_repeated_and_a_right_that_is_missing_fails_the_run() {
    let queue = Queue::new(false, &[("VisibilityTimeout", "3000")]).await;
    let fill = || {
        Pipeline::iter([1])
            .to(sqs(port()).queue(&queue.name).sink::<u64>())
            .run()
    };
    let job = |proxy: &Proxy| {
        Pipeline::new(sqs(proxy.port()).queue(&queue.name).source::<u64>()).discard()
    };

    fill().await.unwrap();
    let answers = [
        entries(&["InternalError"]),
        refusal("RequestThrottled"),
        (503, json!({})),
    ];
    let proxy = scripted("DeleteMessageBatch", answers).await;
    queue.empty_by(job(&proxy)).await;
    assert_eq!(proxy.faults_met(), 3);

    fill().await.unwrap();
    let proxy = scripted("DeleteMessageBatch", [refusal("AccessDenied")]).await;
    let error = job(&proxy).run().await.unwrap_err();
    assert_eq!((error.verdict(), queue.counts().await), (Fatal, [1, 0]));
    let words = format!("{error} {error:?}");
    assert!(
        words.contains("AccessDenied to DeleteMessageBatch") && !words.contains("secret"),
        "{words}"
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_queue_that_is_missing_fails_the_run_at_once() {
    let source = sqs(port()).queue("missing").source::<u64>();
    let error = Pipeline::new(source).discard().run().await.unwrap_err();
    assert_eq!(error.verdict(), Fatal);
    let code = error.downcast_ref::<Error>().and_then(Error::code);
    assert!(code.is_some_and(|it| it.contains("Exist")), "{error}");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_server_that_cannot_be_reached_leaves_nothing_in_doubt() {
    let (queue, proxy) = (Queue::new(false, &[]).await, proxy(HTTP).await);
    let few = Resilience::default().sink(|preset| preset.retries(2));
    let sink = sqs(proxy.port())
        .resilience(few)
        .queue(&queue.name)
        .sink::<u64>();
    // The sink is open by the time that the first item is asked for.
    let number = async move {
        let (address, socket) = (
            ([127, 0, 0, 1], proxy.port()).into(),
            TcpSocket::new_v4().unwrap(),
        );
        drop(proxy);
        socket.set_reuseaddr(true).unwrap();
        // It holds the port, and does not listen.
        while socket.bind(address).is_err() {
            tokio::task::yield_now().await;
        }
        (1, socket)
    };
    let sockets = Kept::default();
    let held = sockets.clone();
    let numbers = Pipeline::stream(futures::stream::once(number)).map(move |(number, socket)| {
        held.lock().unwrap().push(socket);
        number
    });
    assert_eq!(
        numbers.to(sink).run().await.unwrap_err().verdict(),
        Exhausted
    );
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_configuration_with_no_region_or_no_credentials_is_refused() {
    let bare = || Config::builder().endpoint_url(format!("http://127.0.0.1:{}", port()));
    assert!(
        Sqs::new(bare().build())
            .unwrap_err()
            .to_string()
            .contains("no region")
    );

    let sqs = Sqs::new(bare().region(Region::new("us-east-1")).build()).unwrap();
    let job = Pipeline::new(sqs.queue("any").source::<u64>()).discard();
    let error = job.run().await.unwrap_err();
    assert!(
        error.verdict() == Fatal && error.to_string().contains("credentials"),
        "{error}"
    );
}
