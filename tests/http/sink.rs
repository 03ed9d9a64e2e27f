//! What the sink sends, and what becomes of an item that it cannot deliver.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use steadline::{DeadLetter, Pipeline, Verdict, sink};
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::http::{self, Writer};

use crate::client;
use crate::server::{CLOSE, Server, dead_port, status};

type Letters = Arc<Mutex<Vec<(u32, Verdict)>>>;

#[sink]
fn review(letter: DeadLetter<u32>, letters: Letters) {
    letters.lock().unwrap().push((letter.item, letter.verdict));
}

fn posts(server: &Server) -> Writer {
    Writer::new(client().post(server.url("/")))
}

fn bodies(server: &Server) -> Vec<String> {
    server.seen().into_iter().map(|seen| seen.body).collect()
}

#[tokio::test]
async fn a_rejected_item_and_one_in_doubt_are_dead_lettered_as_such() {
    let server = Server::script([status(201), status(400), CLOSE, status(201)]).await;
    let letters = Letters::default();
    let sink = posts(&server)
        .sink::<u32>()
        .unwrap()
        .dead_letters(review(letters.clone()));
    Pipeline::iter(1..=4).to(sink).run().await.unwrap();
    assert_eq!(bodies(&server), ["1", "2", "3", "4"]);
    assert_eq!(server.seen()[0].headers["content-type"], "application/json");
    assert_eq!(
        *letters.lock().unwrap(),
        [(2, Verdict::Permanent), (3, Verdict::Unknown)]
    );
}

#[tokio::test]
async fn an_outage_does_not_drain_the_input_into_dead_letters() {
    let (server, letters) = (Server::script([status(429)]).await, Letters::default());
    let sink = posts(&server)
        .sink::<u32>()
        .unwrap()
        .dead_letters(review(letters.clone()));
    let error = Pipeline::iter(1..=4).to(sink).run().await.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Exhausted);
    assert_eq!(bodies(&server), ["1"; 4]);
    assert!(letters.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_keyed_batch_is_sent_again_whole_under_its_own_key() {
    let server = Server::script([CLOSE, status(200)]).await;
    let sink = posts(&server)
        .idempotency_keys()
        .batch_sink::<u32>(3)
        .unwrap();
    Pipeline::iter(1..=4).to(sink).run().await.unwrap();
    assert_eq!(bodies(&server), ["[1,2,3]", "[1,2,3]", "[4]"]);
    let seen = server.seen();
    let key = |request: usize| &seen[request].headers["idempotency-key"];
    assert!(key(0) == key(1) && key(1) != key(2));
}

#[tokio::test]
async fn concurrent_writes_each_have_their_own_key() {
    let server = Server::script([status(200)]).await;
    let sink = posts(&server)
        .idempotency_keys()
        .sink::<u32>()
        .unwrap()
        .concurrency(8);
    let sink = sink.dead_letters(review(Letters::default()));
    Pipeline::iter(1..=50).to(sink).run().await.unwrap();
    let seen = server.seen();
    let keys: HashSet<_> = seen
        .iter()
        .map(|it| &it.headers["idempotency-key"])
        .collect();
    assert_eq!((seen.len(), keys.len()), (50, 50));
}

#[tokio::test]
async fn a_request_that_would_lose_items_is_refused() {
    let (client, server) = (client(), Server::script([status(200)]).await);
    let url = server.url("/");
    for request in [
        client.get(&url),
        client.post(&url).body("x"),
        client.post(&url).idempotency_key(1),
    ] {
        assert!(http::sink::<u32>(request).is_err());
    }
}

#[tokio::test]
async fn a_dead_letter_says_each_thing_once() {
    let (server, folder) = (
        Server::script([status(400)]).await,
        tempfile::tempdir().unwrap(),
    );
    let path = folder.path().join("letters");
    let sink = posts(&server)
        .sink::<u32>()
        .unwrap()
        .dead_letters(DeadLetterFile::new(&path).sink());
    Pipeline::iter([1]).to(sink).run().await.unwrap();
    let letter: serde_json::Value = std::fs::read_to_string(path).unwrap().parse().unwrap();
    let origin = server.url("");
    assert_eq!(
        letter["error"],
        format!("`http` failed after 1 attempt (HTTP 400): POST to {origin}: Bad Request")
    );

    let (_port, url) = dead_port();
    let failure = steadline::Failure::from(client().get(&url).send().await.unwrap_err());
    assert!(
        failure
            .downcast_ref::<reqwest::Error>()
            .unwrap()
            .is_connect()
    );
    let refused = failure.downcast_ref::<std::io::Error>().unwrap();
    let origin = url.trim_end_matches('/');
    assert_eq!(
        format!("{failure:#}"),
        format!("`http` failed after 4 attempts (could not connect): GET to {origin}: {refused}")
    );
}
