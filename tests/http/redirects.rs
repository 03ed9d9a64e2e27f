//! A redirect leaks no credential, and turns no write into a read.

use steadline::Verdict;
use steadline_connectors::http::StatusCode;

use crate::requests::{failure, header};
use crate::server::{Server, redirect, reply, status};
use crate::{builder, client};

#[tokio::test]
async fn a_get_keeps_its_headers_only_within_its_origin() {
    let other = Server::script([redirect(302, "/d"), reply(200, &[], "found")]).await;
    let home = Server::script([redirect(301, "b"), redirect(307, &other.url("/c"))]).await;
    let client = builder()
        .default_headers(header("x-api-key", "k"))
        .build()
        .unwrap();
    let url = home.url("/a?token=t").replace("//", "//user:password@");
    let request = client.get(url).header("x-signature", "s");
    let response = request.header("accept", "text/plain").send().await.unwrap();
    assert_eq!(response.url().as_str(), other.url("/d"));

    assert_eq!(home.targets(), ["/a?token=t", "/b"]);
    for name in ["authorization", "x-api-key", "x-signature"] {
        assert!(home.seen()[1].headers.contains_key(name));
    }
    for seen in other.seen() {
        let mut names: Vec<_> = seen.headers.keys().collect();
        names.sort();
        assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent"]);
        assert_eq!(seen.headers["accept"], "text/plain");
    }
}

#[tokio::test]
async fn a_write_is_never_turned_into_a_get() {
    let client = client();
    for code in [301, 302, 303] {
        let server = Server::script([redirect(code, "/moved")]).await;
        let (post, put) = (|| client.post(server.url("/")), client.put(server.url("/")));
        assert_eq!(failure(post()).await, (Verdict::Unknown, 1));
        assert_eq!(
            failure(post().idempotency_key(1)).await,
            (Verdict::Unknown, 1)
        );
        assert_eq!(failure(put).await, (Verdict::Permanent, 1));

        let expected = post().accept(StatusCode::from_u16(code).unwrap());
        assert_eq!(
            expected.send().await.unwrap().headers()["location"],
            "/moved"
        );
        assert_eq!(server.targets(), ["/"; 4]);
    }
}

#[tokio::test]
async fn a_write_follows_307_and_308_only_within_its_origin() {
    let (client, other) = (client(), Server::script([status(200)]).await);
    let script = [
        redirect(307, "/b"),
        redirect(308, "/c"),
        status(200),
        redirect(307, &other.url("/")),
    ];
    let home = Server::script(script).await;
    let post = || client.post(home.url("/a")).body("order");
    post().send().await.unwrap();
    let last = &home.seen()[2];
    assert_eq!(
        [&last.method, &last.target, &last.body],
        ["POST", "/c", "order"]
    );

    assert_eq!(failure(post()).await, (Verdict::Permanent, 1));
    assert_eq!(other.count(), 0);
}

#[tokio::test]
async fn a_redirect_that_leads_nowhere_is_an_error() {
    let client = client();
    for (answer, requests) in [
        (redirect(302, "/"), 11),
        (redirect(302, "data:,x"), 1),
        (status(302), 1),
    ] {
        let server = Server::script([answer]).await;
        assert_eq!(
            failure(client.get(server.url("/"))).await,
            (Verdict::Permanent, 1)
        );
        assert_eq!(server.count(), requests);
    }
}
