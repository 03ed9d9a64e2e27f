//! What the server says about when to come back.

use std::time::Duration;

use steadline::{Pipeline, Verdict};
use steadline_connectors::http::{Method, StatusError};

use crate::requests::{failure, fetch};
use crate::server::{Server, reply, status};
use crate::{client, client_with, quick};

/// What the headers below ask for. A timer may be late, but is never early.
const WAIT: Duration = Duration::from_millis(150);

fn gap(server: &Server) -> Duration {
    let seen = server.seen();
    seen[1].at - seen[0].at
}

#[tokio::test]
async fn a_retry_is_not_made_early() {
    let client = client();
    for (code, headers) in [
        (429, &["retry-after-ms: 150"][..]),
        (503, &["retry-after: 0.15"]),
        (
            403,
            &["x-ratelimit-remaining: 0", "x-ratelimit-reset: 0.15"],
        ),
    ] {
        let server = Server::script([reply(code, headers, ""), status(200)]).await;
        client.get(server.url("/")).send().await.unwrap();
        assert!(gap(&server) >= WAIT, "{code}");
    }
}

#[tokio::test]
async fn a_spent_quota_holds_back_the_next_request_to_that_host() {
    let spent = reply(
        200,
        &[r#"ratelimit: "day";r=9;t=999, "burst";r=0;t=0.15"#],
        "",
    );
    let (client, server) = (client(), Server::script([spent, status(200)]).await);
    client.get(server.url("/a")).send().await.unwrap();
    client.post(server.url("/b")).send().await.unwrap();
    assert!(gap(&server) >= WAIT);
}

#[tokio::test]
async fn retry_after_on_a_success_holds_nothing_back() {
    let client = client_with(quick().reads(|it| it.deadline(Duration::from_secs(60))));
    let server = Server::script([reply(202, &["retry-after: 200"], "")]).await;
    for _ in 0..2 {
        client.get(server.url("/")).send().await.unwrap();
    }
}

#[tokio::test]
async fn a_503_with_a_wait_is_no_proof_that_a_post_was_not_acted_on() {
    let server = Server::script([reply(503, &["retry-after: 1"], "")]).await;
    assert_eq!(
        failure(client().post(server.url("/"))).await,
        (Verdict::Unknown, 1)
    );
}

#[tokio::test]
async fn a_wait_of_weeks_gives_up_and_says_so() {
    let client = client();
    for code in [429, 503] {
        for (wait, shown) in [
            ("1209600", "asked to wait 1209600s"),
            ("Fri, 31 Dec 9999 23:59:59 GMT", "asked to wait"),
            ("99999999999999999999999999", "asked to wait"),
        ] {
            let header = format!("retry-after: {wait}");
            let server = Server::script([reply(code, &[&header], "")]).await;
            let error = client.get(server.url("/")).send().await.unwrap_err();
            assert!(matches!(error.verdict(), Verdict::Throttled(Some(_))));
            assert!(error.to_string().contains(shown), "{error}");
            assert_eq!(server.count(), 1);
        }
    }
}

#[tokio::test]
async fn junk_and_the_past_fall_back_to_the_backoff() {
    let client = client();
    for wait in [
        "1e20",
        "NaN",
        "-1",
        "",
        "0",
        "soon",
        "Sun, 06 Nov 1994 08:49:37 GMT",
    ] {
        let header = format!("retry-after: {wait}");
        let server = Server::script([reply(429, &[&header], "")]).await;
        let failure = failure(client.get(server.url("/"))).await;
        assert!(
            matches!(
                failure,
                (Verdict::Throttled(None | Some(Duration::ZERO)), 4)
            ),
            "{wait}"
        );
    }
}

#[tokio::test]
async fn a_rule_can_read_the_body_and_stop_the_run() {
    let gone = |error: &StatusError| {
        let text = error.response().text().ok()?;
        text.contains("insufficient_quota")
            .then_some(Verdict::Fatal)
    };
    let client = client_with(quick().reads(|it| it.extend(gone)));
    let server = Server::script([
        reply(429, &[], "busy"),
        reply(429, &[], "insufficient_quota"),
    ])
    .await;
    let node = fetch(client, Method::GET).on_item_failure(steadline::OnItemFailure::Skip);
    let pipeline = Pipeline::iter([server.url("/a"), server.url("/b")]).then(node);
    assert_eq!(
        pipeline.collect().await.unwrap_err().verdict(),
        Verdict::Fatal
    );
    assert_eq!(server.targets(), ["/a", "/a"]);
}

#[tokio::test]
async fn a_403_for_a_rate_limit_is_a_throttle_even_with_no_wait() {
    let now = [
        "date: Sun, 09 Sep 2001 01:46:50 GMT",
        "x-ratelimit-remaining: 0",
        "x-ratelimit-reset: 1000000010",
    ];
    for (headers, body) in [
        (&now[..], ""),
        (&["x-ratelimit-remaining: 0"], ""),
        (&[r#"ratelimit: "hour";r=0"#], ""),
        (&["retry-after: 0"], ""),
        (
            &["x-ratelimit-remaining: 9"],
            r#"{"message": "You have exceeded a secondary rate limit."}"#,
        ),
        (
            &[],
            r#"{"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}"#,
        ),
    ] {
        let server = Server::script([reply(403, headers, body), status(201)]).await;
        let sent = client().post(server.url("/")).send().await;
        assert!(sent.is_ok(), "{headers:?} {body}");
    }
    let forbidden = reply(403, &["x-ratelimit-remaining: 9"], "not your repository");
    let server = Server::script([forbidden]).await;
    assert_eq!(
        failure(client().get(server.url("/"))).await,
        (Verdict::Permanent, 1)
    );
}
