//! The verdicts of reqwest's errors, from a real server on loopback.

use reqwest::{Client, Response};
use steadline::Verdict::{self, *};
use steadline::{Backoff, Context, Failure, ItemRetry, transform};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use crate::rig::{Log, ms};

const AT_ONCE: ItemRetry = ItemRetry::new(3).backoff(Backoff::none());
const HANG_UP: &str = "";

fn reply(status: u16, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

/// Reads each request, which has no body, and gives the next reply. Returns its URL and the requests.
async fn serve(replies: Vec<String>) -> (String, Log<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/?token=hunter2", listener.local_addr().unwrap());
    let requests = Log::default();
    let log = requests.clone();
    tokio::spawn(async move {
        for reply in replies.iter().cycle() {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while socket.read_line(&mut request).await.unwrap() > "\r\n".len() {}
            log.push(request);
            socket.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    (url, requests)
}

/// A port that nothing listens on, and that nobody else can take while the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    (socket, url)
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

#[transform(item_retry = AT_ONCE)]
async fn get(url: &str, client: &Client, #[context] cx: &Context) -> anyhow::Result<String> {
    let request = client
        .get(url)
        .header("idempotency-key", cx.key().to_string());
    Ok(request.send().await?.error_for_status()?.text().await?)
}

#[transform(idempotent = false, item_retry = AT_ONCE, node_restart = 3)]
async fn post(url: &str, client: &Client) -> reqwest::Result<()> {
    client.post(url).send().await?.error_for_status().map(drop)
}

#[tokio::test]
async fn a_status_gives_its_verdict() {
    for (verdict, attempts, statuses) in [
        (Transient, 4, &[408, 500, 502, 503][..]),
        (Permanent, 1, &[400, 403, 404, 409, 422]),
        (Refused, 4, &[421, 425]),
        (Fatal, 1, &[401, 402, 407]),
    ] {
        for &status in statuses {
            let (url, requests) = serve(vec![reply(status, "")]).await;
            let error = get(client()).call(url).await.unwrap_err();

            assert_eq!(
                (error.verdict(), requests.values().len()),
                (verdict, attempts)
            );
            let text = format!("{error} {error:?} {:?}", error.error());
            assert!(
                text.contains(&format!("HTTP {status}")) && !text.contains("hunter2"),
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn a_429_spends_no_retry() {
    let mut replies = vec![reply(429, ""); 5];
    replies.push(reply(200, "at last"));
    let (url, _) = serve(replies).await;
    assert_eq!(get(client()).call(url).await.unwrap(), "at last");
}

#[tokio::test]
async fn a_lost_connection_is_retried_with_the_same_key() {
    let cut_short = reply(200, "the whole body").replace(" body", "");
    let (url, requests) = serve(vec![
        HANG_UP.into(),
        cut_short,
        reply(502, ""),
        reply(200, "whole"),
    ])
    .await;
    assert_eq!(get(client()).call(url).await.unwrap(), "whole");

    let requests = requests.values();
    assert!(requests[0].contains("idempotency-key: "));
    assert_eq!(requests, [&*requests[0]; 4]);
}

#[tokio::test]
async fn a_closed_port_is_retried() {
    let (_socket, url) = closed_port();
    assert_eq!(get(client()).call(url).await.unwrap_err().attempts(), 4);
}

#[tokio::test]
async fn a_post_that_was_read_is_sent_once_whatever_follows() {
    let (_socket, nowhere) = closed_port();
    let redirect = format!("HTTP/1.1 303 -\r\nlocation: {nowhere}\r\ncontent-length: 0\r\n\r\n");
    for answer in [HANG_UP.into(), reply(502, ""), redirect] {
        let (url, requests) = serve(vec![answer]).await;
        let error = post(client()).call(url).await.unwrap_err();
        assert_eq!((error.verdict(), requests.values().len()), (Unknown, 1));
    }
}

#[tokio::test]
async fn a_post_that_was_throttled_is_sent_again() {
    let (url, requests) = serve(vec![reply(429, ""), reply(200, "")]).await;
    post(client()).call(url).await.unwrap();
    assert_eq!(requests.values().len(), 2);
}

#[tokio::test]
async fn a_timeout_is_transient_and_bad_json_or_a_bad_url_is_permanent() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = client().get(format!("http://{}/", silent.local_addr().unwrap()));
    let timed_out = request.timeout(ms(5)).send().await.unwrap_err();
    let (url, _) = serve(vec![reply(200, "not json")]).await;
    let response: Response = client().get(url).send().await.unwrap();
    let bad_json = response.json::<u32>().await.unwrap_err();
    let bad_url = client().get("not a url").build().unwrap_err();

    let verdicts = [timed_out, bad_json, bad_url].map(|error| Failure::from(error).verdict());
    assert_eq!(verdicts, [Transient, Permanent, Permanent]);
}

#[derive(Debug, thiserror::Error)]
#[error("HTTP {0}")]
struct Answer(u16, String);

fn quota(error: &anyhow::Error) -> Option<Verdict> {
    let Answer(status, body) = error.downcast_ref()?;
    Some(if body == "quota used up" {
        Fatal
    } else {
        Verdict::of_http_status(*status)
    })
}

#[transform(item_retry = AT_ONCE, classifier = quota)]
async fn metered(url: &str, client: &Client) -> anyhow::Result<()> {
    let response = client.get(url).send().await?;
    Err(Answer(response.status().as_u16(), response.text().await?).into())
}

#[tokio::test]
async fn a_classifier_can_read_the_body_of_a_429_and_stop_the_run() {
    let (url, _) = serve(vec![reply(429, "later"), reply(429, "quota used up")]).await;
    let error = metered(client()).call(url).await.unwrap_err();
    assert_eq!((error.verdict(), error.attempts()), (Fatal, 2));
}
