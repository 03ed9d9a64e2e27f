//! A body that is read as it arrives, and breaks halfway.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use steadline::{Pipeline, Verdict, transform};
use steadline_connectors::http::{Client, Error, Request};

use crate::server::{Reply, Seen, Server, ok, reply, status};
use crate::{builder, client};

const BODY: &str = "one\r\ntwo\n\nthree\nfour";
const LINES: [&str; 5] = ["one", "two", "", "three", "four"];
const TAG: &str = "etag: \"1\"";

/// A reply that promises `body` and ends after this much of it.
fn cut(status: u16, headers: &[&str], body: &str, length: usize) -> Reply {
    let Reply::Send(whole) = reply(status, headers, body) else {
        unreachable!()
    };
    Reply::Cut(whole[..whole.len() - body.len().saturating_sub(length)].to_owned())
}

/// The lines that were given, and the error that ended them.
async fn lines(request: Request) -> (Vec<String>, Option<Error>) {
    let (mut reply, mut lines) = (request.stream().await.unwrap(), Vec::new());
    loop {
        match reply.line().await {
            Ok(Some(line)) => lines.push(line),
            Ok(None) => return (lines, None),
            Err(error) => {
                assert!(reply.line().await.is_err(), "it went on after an error");
                return (lines, Some(error));
            }
        }
    }
}

fn start(request: &Seen) -> usize {
    let range = request.headers.get("range");
    range.map_or(0, |it| it["bytes=".len()..it.len() - 1].parse().unwrap())
}

#[tokio::test]
async fn a_line_is_given_before_the_body_ends_and_silence_breaks_it() {
    let head = "HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n6\r\none\ntw\r\n";
    let server = Server::script([status(503), Reply::Send(head.into())]).await;
    let client = builder()
        .idle_timeout(Duration::from_millis(200))
        .build()
        .unwrap();
    let (lines, error) = lines(client.get(server.url("/"))).await;
    assert_eq!((lines, server.count()), (vec!["one".to_owned()], 2));
    assert!(
        error
            .unwrap()
            .to_string()
            .contains("nothing came for 200ms")
    );
}

#[tokio::test]
async fn a_download_goes_on_from_wherever_it_broke() {
    for (step, takes_ranges) in (1..BODY.len()).flat_map(|it| [(it, true), (it, false)]) {
        let server = Server::new(move |request, number| match start(request) {
            start @ 1.. if takes_ranges => {
                let range = format!(
                    "content-range: bytes {start}-{}/{}",
                    BODY.len() - 1,
                    BODY.len()
                );
                cut(206, &[TAG, &range], &BODY[start..], step)
            }
            _ => cut(200, &[TAG], BODY, step * (number + 1)),
        });
        let server = server.await;
        let (lines, error) = lines(client().get(server.url("/"))).await;
        assert!(lines == LINES && error.is_none(), "{lines:?} {error:?}");
        assert_eq!(server.count(), BODY.len().div_ceil(step));
    }
}

#[tokio::test]
async fn a_body_that_may_have_changed_is_never_joined_to_the_first() {
    let middle = ["etag: \"1\"", "content-range: bytes 7-9/20"];
    for (tag, again, requests, verdict) in [
        ("x: y", ok(BODY), 1, Verdict::Transient),
        ("etag: W/\"1\"", ok(BODY), 1, Verdict::Transient),
        (
            TAG,
            reply(200, &["etag: \"2\""], BODY),
            2,
            Verdict::Transient,
        ),
        (
            TAG,
            reply(206, &middle, &BODY[7..10]),
            2,
            Verdict::Transient,
        ),
        (TAG, status(416), 2, Verdict::Transient),
        (TAG, cut(200, &[TAG], BODY, 7), 4, Verdict::Exhausted),
    ] {
        let server = Server::script([cut(200, &[tag], BODY, 7), again]).await;
        let (lines, error) = lines(client().get(server.url("/"))).await;
        assert_eq!(lines, ["one"]);
        assert_eq!(
            (server.count(), error.unwrap().verdict()),
            (requests, verdict)
        );
    }
}

#[transform(item_retry = 3)]
async fn answer(url: &str, client: &Client, idempotent: bool) -> Result<Vec<String>, Error> {
    let request = client.post(url);
    match lines(if idempotent {
        request.idempotent()
    } else {
        request
    })
    .await
    {
        (lines, None) => Ok(lines),
        (_, Some(error)) => Err(error),
    }
}

#[tokio::test]
async fn a_node_begins_a_broken_answer_again_only_if_that_is_safe() {
    for idempotent in [true, false] {
        let server = Server::script([cut(200, &[TAG], BODY, 7), ok(BODY)]).await;
        let answers = Pipeline::iter([server.url("/")]).then(answer(client(), idempotent));
        match answers.flatten().collect().await {
            Ok(lines) => assert_eq!(lines, LINES),
            Err(error) => assert_eq!((error.verdict(), idempotent), (Verdict::Unknown, false)),
        }
        assert_eq!(server.count(), 1 + usize::from(idempotent));
    }
}

#[tokio::test]
async fn gzip_is_unpacked_in_small_pieces_past_max_body_and_must_be_whole() {
    const LENGTH: usize = 4 << 20;
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&vec![b'x'; LENGTH]).unwrap();
    let packed = packed.finish().unwrap();
    let gzip = |body: &[u8]| {
        let head = "HTTP/1.1 200 X\r\ncontent-encoding: gzip\r\ncontent-length";
        Reply::Binary([format!("{head}: {}\r\n\r\n", body.len()).as_bytes(), body].concat())
    };
    let server = Server::script([gzip(&packed), gzip(&packed), gzip(&packed[..999])]).await;
    let client = builder().max_body(LENGTH / 2).build().unwrap();

    let (mut reply, mut length) = (client.get(server.url("/")).stream().await.unwrap(), 0);
    while let Some(chunk) = reply.chunk().await.unwrap() {
        assert!(chunk.len() < LENGTH / 16 && chunk.iter().all(|&it| it == b'x'));
        length += chunk.len();
    }
    assert_eq!(length, LENGTH);
    for words in ["longer than `max_body`", "not valid gzip"] {
        let (lines, error) = lines(client.get(server.url("/"))).await;
        assert!(lines.is_empty() && error.unwrap().to_string().contains(words));
    }
}
