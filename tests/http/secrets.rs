//! Nothing private reaches an event, a report or an error.

use std::fmt::Write as _;
use std::io::{Read, Seek};
use std::sync::Arc;

use steadline::Pipeline;
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::http::{Credentials, Method};
use tempfile::NamedTempFile;

use crate::builder;
use crate::requests::{fetch, header};
use crate::server::{CLOSE, Reply, Server, dead_port, redirect, reply};

const MARKER: &str = "hunter2";

#[tokio::test]
async fn a_marker_in_every_part_of_an_exchange_is_shown_nowhere() {
    let log = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().with_writer(log.clone()).finish();
    // With only one subscriber, tracing would ask whichever thread first meets an event, and
    // remember that another test has no use for it.
    let _other = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber);

    let mut servers = Vec::new();
    for answer in [
        CLOSE,
        Reply::Cut("HTTP/1.1 200 hunter2\r\ncontent-length: 99\r\n\r\nhunter2".into()),
        Reply::Cut("hunter2".into()),
        reply(503, &["set-cookie: hunter2"], MARKER),
        reply(400, &[], MARKER),
        reply(200, &[], r#""x, expected hunter2""#),
        reply(200, &[], MARKER),
        redirect(307, "/?hunter2"),
        redirect(302, "data:,hunter2"),
    ] {
        servers.push(Server::script([answer]).await);
    }
    let (_port, dead) = dead_port();
    let mut urls: Vec<_> = servers.iter().map(|server| server.url("/")).collect();
    urls.extend([dead.replace("http", "ftp"), dead.replace("http:", ""), dead]);

    let settings = builder().default_headers(header("x-api-key", MARKER));
    let mut shown = format!("{settings:?}");
    let client = settings.build().unwrap();
    for url in urls {
        let url = format!(
            "{}hunter2?key=hunter2",
            url.replace("//", "//hunter2:hunter2@")
        );
        for method in [Method::GET, Method::POST] {
            let request = client.request(method.clone(), &url).json(MARKER);
            write!(shown, "{client:?} {request:?}").unwrap();
            let error = request
                .send()
                .await
                .and_then(|it| it.json::<u32>())
                .unwrap_err();
            write!(shown, "{error} {error:?} {:?}", error.response()).unwrap();
            for cause in anyhow::Error::new(error).chain() {
                write!(shown, "{cause} {cause:?}").unwrap();
            }

            let pipeline = Pipeline::iter([url.clone()]).then(fetch(client.clone(), method));
            let error = pipeline.collect().await.unwrap_err();
            write!(shown, "{error} {error:?} {}", error.report()).unwrap();
        }
    }

    let mut events = String::new();
    (&*log).rewind().unwrap();
    (&*log).read_to_string(&mut events).unwrap();
    assert!(events.contains("retrying") && events.contains("HTTP 503"));
    assert!(!events.contains(MARKER), "{events}");
    assert!(!shown.contains(MARKER), "{shown}");
}

#[tokio::test]
async fn a_letter_keeps_the_start_of_the_reply_without_what_the_request_carried() {
    let quoted =
        r#"{"why":"wrong sk-hunter2 or hunter2\/q, hunter2%2Fq, hunter2-jar","token":"hunter3"}"#;
    let long = format!("x{}sk-hunter2", "é".repeat(509));
    for (body, kept) in [
        (quoted, r#"{"why":"wrong [redacted] or [redacted], [redacted], [redacted]","token":[redacted]}"#.into()),
        (&long, long.replace("sk-hunter2", "[reda").into()),
        ("Cannot GET /hooks/hunter4", "Cannot GET [redacted]".into()),
        ("", serde_json::Value::Null),
    ] {
        let (server, file) = (Server::script([reply(422, &[], body)]).await, NamedTempFile::new().unwrap());
        let client = builder().default_headers(header("cookie", "a=1; session=hunter2-jar"));
        let client = client.credentials(async || Ok(Credentials::bearer("sk-hunter2")));
        let node = fetch(client.build().unwrap(), Method::GET);
        let letters = DeadLetterFile::new(file.path()).sink();
        let input = Pipeline::iter([server.url("/hooks/hunter4?page=1&signed=hunter2%2Fq")]);
        input.then(node.dead_letters(letters)).collect().await.unwrap();
        let letter: serde_json::Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
        assert_eq!(letter["reply"], kept);
    }
}

#[tokio::test]
async fn a_letter_keeps_no_user_or_password_of_basic_authentication() {
    let server = Server::script([reply(422, &[], "not for sk-hunter2 or hunter2-word")]).await;
    let file = NamedTempFile::new().unwrap();
    // `sk-hunter2:hunter2-word`
    let basic = header("authorization", "Basic c2staHVudGVyMjpodW50ZXIyLXdvcmQ=");
    let node = fetch(
        builder().default_headers(basic).build().unwrap(),
        Method::GET,
    );
    let node = node.dead_letters(DeadLetterFile::new(file.path()).sink());
    let input = Pipeline::iter([server.url("/")]);
    input.then(node).collect().await.unwrap();
    let letter: serde_json::Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
    assert_eq!(letter["reply"], "not for [redacted] or [redacted]");
}
