//! Which requests are repeated, and with what verdict they fail.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use steadline::{CircuitBreaker, Failure, Pipeline, Verdict, transform};
use steadline_connectors::http::header::{HeaderMap, HeaderName, HeaderValue};
use steadline_connectors::http::{
    self, Client, Method, Paging, Proxy, Request, StatusCode, StatusError,
};
use tokio::net::TcpListener;

use crate::server::{CLOSE, HANG, Reply, Server, dead_port, ok, reply, status};
use crate::{builder, client, client_with, quick};

/// The verdict and the attempts with which `request` fails.
pub(crate) async fn failure(request: Request) -> (Verdict, u32) {
    let error = request.send().await.unwrap_err();
    (error.verdict(), error.attempts())
}

#[tokio::test]
async fn only_idempotent_methods_are_repeated_after_a_lost_reply() {
    let client = client();
    for (methods, outcome) in [
        ("GET HEAD PUT DELETE OPTIONS TRACE", (Verdict::Exhausted, 4)),
        ("POST PATCH LOCK", (Verdict::Unknown, 1)),
    ] {
        for method in methods.split(' ') {
            for lost in [CLOSE, status(502), status(408)] {
                let server = Server::script([lost]).await;
                let request = client.request(method.parse().unwrap(), server.url("/"));
                assert_eq!(failure(request).await, outcome, "{method}");
                assert_eq!(server.count(), outcome.1 as usize);
            }
        }
    }
}

#[tokio::test]
async fn a_post_with_a_key_is_repeated_whole_with_the_same_key() {
    let server = Server::script([CLOSE, status(409), status(502), status(201)]).await;
    let request = client().post(server.url("/")).json(&[1, 2]);
    request.idempotency_key("k1").send().await.unwrap();
    assert_eq!(server.count(), 4);
    for seen in server.seen() {
        assert_eq!(
            (&*seen.headers["idempotency-key"], &*seen.body),
            ("k1", "[1,2]")
        );
    }
}

#[tokio::test]
async fn a_key_counts_only_in_the_header_that_the_service_reads() {
    let server = Server::script([CLOSE]).await;
    let client = builder().idempotency_header(HeaderName::from_static("x-request-id"));
    let client = client.build().unwrap();
    let post = || client.post(server.url("/"));
    assert_eq!(
        failure(post().idempotency_key(7)).await,
        (Verdict::Unknown, 4)
    );
    assert_eq!(failure(post().idempotency_key(" ")).await.1, 1);
    assert_eq!(failure(post().header("idempotency-key", "7")).await.1, 1);
    assert_eq!(failure(post().idempotent()).await, (Verdict::Exhausted, 4));
}

#[tokio::test]
async fn a_post_is_repeated_when_it_was_not_acted_on() {
    let (client, (_port, dead)) = (client(), dead_port());
    assert_eq!(failure(client.post(dead)).await, (Verdict::Exhausted, 4));

    let server = Server::script([status(429), status(200)]).await;
    client.post(server.url("/")).send().await.unwrap();
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_refused_http2_stream_is_repeated_by_us_alone() {
    use h2::Reason;
    for (reason, outcome) in [
        (Reason::REFUSED_STREAM, (Verdict::Exhausted, 4)),
        (Reason::INTERNAL_ERROR, (Verdict::Unknown, 1)),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let client = builder().http2_prior_knowledge().build().unwrap();
        let mut streams = 0;
        let serve = async {
            let (socket, _) = listener.accept().await.unwrap();
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                streams += 1;
                respond.send_reset(reason);
            }
        };
        tokio::select! {
            found = failure(client.post(url).body("x")) => assert_eq!(found, outcome),
            () = serve => panic!("the client hung up"),
        }
        assert_eq!(streams, outcome.1);
    }
}

#[tokio::test]
async fn statuses_that_no_repeat_would_change_fail_at_once() {
    let client = client();
    for (code, verdict) in [
        (400, Verdict::Permanent),
        (403, Verdict::Permanent),
        (409, Verdict::Permanent),
        (401, Verdict::Fatal),
        (402, Verdict::Fatal),
    ] {
        let server = Server::script([reply(code, &[], "why")]).await;
        let error = client
            .post(server.url("/"))
            .idempotency_key(1)
            .send()
            .await
            .unwrap_err();
        assert_eq!((error.verdict(), error.attempts()), (verdict, 1));
        assert_eq!(error.status().unwrap(), code);
        assert_eq!(error.code(), Some(&*code.to_string()));
        assert_eq!(error.response().unwrap().text().unwrap(), "why");
    }

    let server = Server::script([status(404)]).await;
    let request = client.get(server.url("/")).accept(StatusCode::NOT_FOUND);
    assert_eq!(request.send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn reading_the_body_is_part_of_the_attempt() {
    let half = "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n12345";
    let (cut, stalled) = (Reply::Cut(half.into()), Reply::Send(half.into()));
    let timeout = Duration::from_millis(500);
    let client = client_with(quick().reads(|it| it.timeout(timeout).retries(9)));

    let server = Server::script([cut.clone(), stalled, reply(200, &[], "1234567890")]).await;
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.json::<u64>().unwrap(), 1_234_567_890);

    let server = Server::script([cut]).await;
    assert_eq!(
        failure(client.post(server.url("/"))).await,
        (Verdict::Unknown, 1)
    );
}

#[tokio::test]
async fn tuning_reads_leaves_writes_alone() {
    let timeout = Duration::from_millis(50);
    let everything = |_: &StatusError| Some(Verdict::Refused);
    let resilience = quick().reads(|it| it.retries(6).extend(everything));
    let client = client_with(resilience.writes(|it| it.timeout(timeout)));
    let (failing, silent) = (
        Server::script([status(500)]).await,
        Server::script([HANG]).await,
    );
    assert_eq!(failure(client.put(failing.url("/"))).await.1, 7);
    for server in [failing, silent] {
        assert_eq!(
            failure(client.post(server.url("/"))).await,
            (Verdict::Unknown, 1)
        );
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_and_a_write_is_then_in_doubt() {
    let client = builder().max_body(6).build().unwrap();
    let chunked = |chunks| {
        let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
        Reply::Send(format!("{head}{chunks}"))
    };
    let promised = Reply::Send("HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\n".into());
    for endless in [promised, chunked("3\r\nabc\r\n4\r\ndefg\r\n")] {
        let server = Server::script([endless]).await;
        let error = client.get(server.url("/")).send().await.unwrap_err();
        assert!(error.to_string().contains("`max_body`, 6 bytes"), "{error}");
        assert_eq!((error.verdict(), error.attempts()), (Verdict::Permanent, 1));
        assert_eq!(
            failure(client.post(server.url("/"))).await,
            (Verdict::Unknown, 1)
        );
    }

    let server = Server::script([chunked("1\r\na\r\n2\r\nbc\r\n3\r\ndef\r\n0\r\n\r\n")]).await;
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.text().unwrap(), "abcdef");
}

#[tokio::test]
async fn the_clients_timeout_covers_every_kind_of_request() {
    let server = Server::script([HANG]).await;
    let client = builder().timeout(Duration::from_millis(20));
    let client = client.resilience(quick()).build().unwrap();
    let (get, post) = (
        || client.get(server.url("/")),
        || client.post(server.url("/")),
    );
    let pages = Pipeline::new(http::source::<u32>(get(), Paging::link()).unwrap());
    let writes = Pipeline::iter([1]).to(http::sink::<u32>(post()).unwrap());
    for error in [
        get().send().await.unwrap_err().to_string(),
        post().send().await.unwrap_err().to_string(),
        pages.collect().await.unwrap_err().to_string(),
        writes.run().await.unwrap_err().to_string(),
    ] {
        assert!(error.contains("20ms"), "{error}");
    }
    assert!(builder().timeout(Duration::ZERO).build().is_err());
}

#[tokio::test]
async fn a_host_that_is_down_does_not_stop_calls_to_another() {
    let (down, up) = (
        Server::script([status(503)]).await,
        Server::script([status(200)]).await,
    );
    let client = client_with(quick().host_breaker(CircuitBreaker::DEFAULT));
    for _ in 0..5 {
        assert_eq!(failure(client.get(down.url("/"))).await.1, 4);
    }
    assert_eq!(
        failure(client.post(down.url("/"))).await,
        (Verdict::Exhausted, 0)
    );
    assert_eq!(down.count(), 20);
    client.get(up.url("/")).send().await.unwrap();
}

#[tokio::test]
async fn a_run_of_bad_items_delays_a_good_one_and_does_not_fail_it() {
    let server = Server::new(|seen, _| status(if seen.target == "/bad" { 500 } else { 200 })).await;
    let client = client();
    for _ in 0..5 {
        assert_eq!(failure(client.get(server.url("/bad"))).await.1, 4);
    }
    client.get(server.url("/good")).send().await.unwrap();
    let seen = server.seen();
    assert!(seen[20].at - seen[19].at >= Duration::from_secs(2));
}

#[tokio::test]
async fn mistakes_are_permanent_and_send_nothing() {
    let (client, server) = (client(), Server::script([status(200)]).await);
    let url = server.url("/");
    for (request, words) in [
        (client.get("no scheme"), "begins with `https://`"),
        (
            client.get(&url).header("x-note", "a\r\nx-admin: 1"),
            "not valid",
        ),
        (client.get(url.replace("http", "ftp")), "HTTP or HTTPS"),
    ] {
        let error = request.send().await.unwrap_err();
        assert_eq!(error.verdict(), Verdict::Permanent);
        assert!(error.to_string().contains(words), "{error}");
    }
    let no_tls = client.post(url.replace("http", "https"));
    assert_eq!(failure(no_tls).await, (Verdict::Fatal, 1));
    assert_eq!(server.count(), 0);

    let never = quick().host_breaker(CircuitBreaker::DEFAULT.failures(0));
    assert!(builder().resilience(never).build().is_err());
    let key = header("idempotency-key", "1");
    assert!(builder().default_headers(key).build().is_err());
}

pub(crate) fn header(name: &'static str, value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(
        HeaderName::from_static(name),
        HeaderValue::from_static(value),
    )])
}

#[tokio::test]
async fn a_request_overrides_a_default_header_and_escapes_its_query() {
    let server = Server::script([status(200)]).await;
    let client = builder()
        .default_headers(header("x-tenant", "a"))
        .build()
        .unwrap();
    let get = || client.get(server.url("/"));
    get().query(&[("q", "a&b=c #")]).send().await.unwrap();
    get().header("x-tenant", "b").send().await.unwrap();
    let seen = server.seen();
    assert_eq!(seen[0].target, "/?q=a%26b%3Dc+%23");
    assert_eq!(
        [&seen[0].headers["x-tenant"], &seen[1].headers["x-tenant"]],
        ["a", "b"]
    );
}

#[transform]
pub(crate) async fn fetch(url: &str, client: Client, method: Method) -> anyhow::Result<u32> {
    Ok(client.request(method, url).send().await?.json()?)
}

#[tokio::test]
async fn item_retry_adds_no_requests() {
    let client = client();
    for (method, answer, verdict, requests) in [
        (Method::GET, status(503), Verdict::Exhausted, 4),
        (Method::GET, reply(200, &[], "{}"), Verdict::Permanent, 1),
        (Method::POST, reply(200, &[], "{"), Verdict::Unknown, 1),
    ] {
        let server = Server::script([answer]).await;
        let pipeline = Pipeline::iter([server.url("/")]).then(fetch(client.clone(), method));
        let error = pipeline.collect().await.unwrap_err();
        assert_eq!((error.verdict(), server.count()), (verdict, requests));
    }
}

#[tokio::test]
async fn the_last_body_that_is_set_is_sent_with_every_attempt() {
    let server = Server::script([CLOSE, status(200), CLOSE, status(200)]).await;
    let put = || client().put(server.url("/"));
    put().json(&1).body("bytes").send().await.unwrap();
    put().body("bytes").json(&1).send().await.unwrap();
    let bodies = server.seen().into_iter().map(|it| it.body);
    assert_eq!(Vec::from_iter(bodies), ["bytes", "bytes", "1", "1"]);
}

#[tokio::test]
async fn a_write_with_no_body_says_that_its_length_is_0() {
    let (client, server) = (client(), Server::script([status(200)]).await);
    for method in [Method::POST, Method::PUT, Method::PATCH, Method::GET] {
        client
            .request(method, server.url("/"))
            .send()
            .await
            .unwrap();
    }
    let seen = server.seen();
    let lengths = seen
        .iter()
        .map(|it| it.headers.get("content-length").map(String::as_str));
    assert_eq!(
        Vec::from_iter(lengths),
        [Some("0"), Some("0"), Some("0"), None]
    );
}

#[tokio::test]
async fn a_gzip_reply_is_read_within_the_limit() {
    let gzip = |text: &str, keep: usize| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        let mut body = encoder.finish().unwrap();
        body.truncate(keep);
        let length = body.len();
        let head = format!(
            "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {length}\r\n\r\n"
        );
        Reply::Binary([head.into_bytes(), body].concat())
    };
    let client = builder().max_body(1000).build().unwrap();
    let text = "a".repeat(1000);

    let server = Server::script([gzip(&text, 15), gzip(&text, usize::MAX)]).await;
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!(response.text().unwrap(), text);
    assert!(!response.headers().contains_key("content-encoding"));
    assert_eq!(server.seen()[1].headers["accept-encoding"], "gzip");

    let server = Server::script([gzip(&format!("{text}a"), usize::MAX)]).await;
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert!(error.to_string().contains("`max_body`"), "{error}");
}

#[tokio::test]
async fn a_200_with_no_body_is_fetched_again_by_item_retry() {
    let server = Server::script([ok(""), ok(7)]).await;
    let pipeline = Pipeline::iter([server.url("/")]).then(fetch(client(), Method::GET));
    assert_eq!(pipeline.collect().await.unwrap(), [7]);
}

#[tokio::test]
async fn a_body_with_a_nan_is_not_sent() {
    let server = Server::script([status(200)]).await;
    let request = client().post(server.url("/")).json(&[f64::NAN]);
    assert_eq!(failure(request).await, (Verdict::Permanent, 0));
    assert_eq!(server.count(), 0);
}

#[tokio::test]
async fn a_proxy_that_wants_a_password_stops_the_run() {
    let proxy = Server::script([status(407)]).await;
    let through = || Proxy::all(proxy.url("")).unwrap();
    let client = Client::builder().resilience(quick()).proxy(through());
    let client = client.build().unwrap();
    let plain = reqwest::Client::builder().proxy(through()).build().unwrap();
    for url in ["http://shop.invalid/", "https://shop.invalid/"] {
        assert_eq!(failure(client.get(url)).await, (Verdict::Fatal, 1), "{url}");
        let sent = plain.get(url).send().await;
        let error = sent.and_then(reqwest::Response::error_for_status);
        assert_eq!(Failure::from(error.unwrap_err()).verdict(), Verdict::Fatal);
    }
}
