//! Credentials that expire are renewed once for all the requests that need it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use steadline::{Pipeline, Verdict};
use steadline_connectors::http::header::HeaderName;
use steadline_connectors::http::{Client, Credentials, Method};

use crate::requests::{failure, fetch};
use crate::server::{Server, ok, redirect, status};
use crate::{builder, client};

/// Gives the tokens 0, 1, 2 and so on.
async fn issuer() -> Server {
    Server::new(|_, number| ok(number)).await
}

fn client_of(issuer: &Server) -> Client {
    let (login, url) = (client(), issuer.url("/token"));
    let hook = move || {
        let request = login.post(&url);
        async { Ok(Credentials::bearer(request.send().await?.json::<u32>()?)) }
    };
    builder().credentials(hook).build().unwrap()
}

#[tokio::test]
async fn requests_that_meet_an_expired_token_share_one_renewal() {
    let valid = Arc::new(AtomicUsize::new(0));
    let now = valid.clone();
    let server = Server::new(move |seen, _| {
        let is_valid = seen.headers["authorization"] == format!("Bearer {}", now.load(SeqCst));
        status(if is_valid { 201 } else { 401 })
    });
    let (server, issuer) = (server.await, issuer().await);
    let client = client_of(&issuer);
    for token in 0..3 {
        valid.store(token, SeqCst);
        let posts = (0..20).map(|_| client.post(server.url("/")).send());
        try_join_all(posts).await.unwrap();
        assert_eq!(issuer.count(), token + 1);
    }
}

#[tokio::test]
async fn a_new_token_that_is_refused_too_stops_the_run() {
    let (server, issuer) = (Server::script([status(401)]).await, issuer().await);
    let request = client_of(&issuer).get(server.url("/"));
    assert_eq!(failure(request).await, (Verdict::Fatal, 2));
    assert_eq!(issuer.count(), 2);
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let server = Server::script([status(200)]).await;
    let issued = AtomicUsize::new(0);
    let hook = move || {
        let token = format!("{}\n", issued.fetch_add(1, SeqCst));
        let credentials = Credentials::header(HeaderName::from_static("x-token"), token);
        async { Ok(credentials.expires_in(Duration::from_secs(3600))) }
    };
    let client = builder().credentials(hook).build().unwrap();
    for minutes in [0, 50, 5] {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(60 * minutes)).await;
        tokio::time::resume();
        client.get(server.url("/")).send().await.unwrap();
    }
    let seen = server.seen();
    assert!(
        seen.iter()
            .map(|it| &it.headers["x-token"])
            .eq(["0", "0", "1"])
    );
}

#[tokio::test]
async fn a_hook_that_fails_is_never_the_items_fault_and_leaves_no_write_in_doubt() {
    let server = Server::script([status(200)]).await;
    for (answer, outcome) in [(400, (Verdict::Fatal, 1)), (503, (Verdict::Exhausted, 4))] {
        let issuer = Server::script([status(answer)]).await;
        let client = client_of(&issuer);
        let posts = (0..10).map(|_| failure(client.post(server.url("/"))));
        assert_eq!(join_all(posts).await, [outcome; 10]);
        assert!(issuer.count() < 10 * outcome.1 as usize);
    }
    assert_eq!(server.count(), 0);

    let issuer = Server::script([status(503), ok(1)]).await;
    client_of(&issuer)
        .post(server.url("/"))
        .send()
        .await
        .unwrap();
}

#[tokio::test]
async fn the_hooks_post_is_not_a_write_of_the_node() {
    let (server, issuer) = (Server::script([ok(""), ok(7)]).await, issuer().await);
    let pipeline = Pipeline::iter([server.url("/")]).then(fetch(client_of(&issuer), Method::GET));
    assert_eq!(pipeline.collect().await.unwrap(), [7]);
}

#[tokio::test]
async fn a_token_does_not_follow_a_redirect_to_another_origin() {
    let (other, issuer) = (Server::script([status(200)]).await, issuer().await);
    let server = Server::script([redirect(302, "/here"), redirect(302, &other.url("/"))]).await;
    client_of(&issuer)
        .get(server.url("/"))
        .send()
        .await
        .unwrap();
    assert_eq!(server.seen()[1].headers["authorization"], "Bearer 0");
    assert!(!other.seen()[0].headers.contains_key("authorization"));
}
