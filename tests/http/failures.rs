//! The cases at the end of `docs/failures.md`, other than those of `pace.rs`.

use std::sync::{Arc, Mutex};

use steadline::{DeadLetter, Pipeline, Verdict, sink, transform};
use steadline_connectors::http::{Client, Error};

use crate::server::{Seen, Server, ok, status};

#[transform(concurrency = 8)]
async fn ask(url: &str, client: &Client, posts: bool) -> Result<(), Error> {
    let request = if posts {
        client.post(url)
    } else {
        client.get(url)
    };
    request.send().await.map(drop)
}

#[sink]
async fn review(letter: &DeadLetter<String>, letters: &Arc<Mutex<Vec<(u64, Verdict)>>>) {
    letters.lock().unwrap().push((letter.index, letter.verdict));
}

/// Item 3 of 20 always gets `code`. Gives the dead letters, if the run finished, and its requests.
async fn run(code: u16, posts: bool, sets_aside: bool) -> (Option<Vec<(u64, Verdict)>>, usize) {
    let answer = move |seen: &Seen, _| match seen.target == "/3" {
        true => status(code),
        false => ok(""),
    };
    let (server, letters) = (Server::new(answer).await, Arc::new(Mutex::new(Vec::new())));
    let urls = Pipeline::iter(Vec::from_iter(
        (0..20).map(|it| server.url(&format!("/{it}"))),
    ));
    let node = ask(Client::builder().no_proxy().build().unwrap(), posts);
    let job = match sets_aside {
        true => urls
            .then(node.dead_letters(review(letters.clone())))
            .discard(),
        false => urls.then(node).discard(),
    };
    let letters = job
        .run()
        .await
        .ok()
        .map(|_| letters.lock().unwrap().clone());
    (
        letters,
        server.targets().iter().filter(|it| *it == "/3").count(),
    )
}

#[tokio::test]
async fn a_get_that_always_fails_ends_the_run_or_is_a_dead_letter() {
    assert_eq!(run(503, false, false).await, (None, 4));
    assert_eq!(
        run(503, false, true).await.0,
        Some(vec![(3, Verdict::Exhausted)])
    );
}

#[tokio::test]
async fn a_post_with_no_key_is_sent_once() {
    assert_eq!(run(503, true, false).await, (None, 1));
    assert_eq!(
        run(503, true, true).await,
        (Some(vec![(3, Verdict::Unknown)]), 1)
    );
}

#[tokio::test]
async fn a_402_ends_the_run_at_once() {
    for sets_aside in [false, true] {
        assert_eq!(run(402, false, sets_aside).await, (None, 1));
    }
}
