//! The paged source reads each record once, through faults and across runs.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::json;
use steadline::{Context, DeadLetter, Key, Pipeline, RunError, SourceNode, sink};
use steadline_connectors::http::{self, Client, JsonSource, Paging, Proxy, Request};

use crate::server::{CLOSE, Reply, Seen, Server, ok, reply, status};
use crate::{client, quick};

#[derive(Deserialize)]
struct Record {
    id: u128,
}

type Log<T> = Arc<Mutex<Vec<T>>>;

#[sink]
fn keep(record: &Record, ids: Log<u128>, fail_at: u128) -> std::io::Result<()> {
    if record.id == fail_at {
        return Err(std::io::ErrorKind::StorageFull.into());
    }
    ids.lock().unwrap().push(record.id);
    Ok(())
}

#[sink]
fn review(letter: DeadLetter<String>, letters: Log<(String, String)>) {
    letters
        .lock()
        .unwrap()
        .push((letter.item, letter.error.to_string()));
}

fn source(url: &str, paging: Paging) -> SourceNode<JsonSource<Record>> {
    let request = client().get(url).bearer_auth("token");
    http::source(request, paging).unwrap()
}

/// The ids that are written before the sink fails at `fail_at`, and the error.
async fn run(
    url: &str,
    paging: Paging,
    checkpoint: Option<&Path>,
    fail_at: u128,
) -> (Vec<u128>, Option<RunError>) {
    let request = client().get(url).bearer_auth("token");
    run_request(request, paging, checkpoint, fail_at).await
}

pub(crate) async fn run_request(
    request: Request,
    paging: Paging,
    checkpoint: Option<&Path>,
    fail_at: u128,
) -> (Vec<u128>, Option<RunError>) {
    let (ids, source) = (Log::default(), http::source::<Record>(request, paging));
    let mut job = Pipeline::new(source.unwrap()).to(keep(ids.clone(), fail_at));
    if let Some(path) = checkpoint {
        job = job.checkpoint(path);
    }
    let error = job.run().await.err();
    (ids.lock().unwrap().clone(), error)
}

pub(crate) const NEVER: u128 = 0;

async fn read(server: &Server, paging: Paging) -> (Vec<u128>, String) {
    let (ids, error) = run(&server.url("/list"), paging, None, NEVER).await;
    (ids, error.map(|it| it.to_string()).unwrap_or_default())
}

/// Three of `ids` from the one that `at` names, with every way to the next page.
fn page_of(ids: &[u32], seen: &Seen, version: usize) -> Reply {
    let at: usize = seen
        .query("at")
        .map_or(0, |at| at.trim_start_matches("c&=").parse().unwrap());
    let records = ids.iter().skip(at).take(3);
    let records: Vec<_> = records
        .map(|id| json!({"id": id, "version": version}))
        .collect();
    let next = Some(at + 3).filter(|&next| next < ids.len());
    let link = next.map(|next| format!("link: <list?at={next}>; rel=next"));
    let body = json!({
        "data": records,
        "meta": [{"next/cursor": next.map(|next| format!("c&={next}")), "number": next}],
        "next": next.map(|next| format!("/list?at={next}")),
    });
    reply(200, link.as_deref().as_slice(), body)
}

fn pagings() -> [Paging; 5] {
    [
        Paging::link(),
        Paging::next_url("/next"),
        Paging::cursor("at", "/meta/0/next~1cursor"),
        Paging::cursor("at", "/meta/0/number"),
        Paging::offset("at").unchanging(),
    ]
    .map(|paging| paging.records("/data"))
}

const TEN: [u32; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];

#[tokio::test]
async fn only_the_page_that_failed_is_fetched_again() {
    for paging in pagings() {
        let reset_on_page_3 = |seen: &Seen, number| match number {
            2 => CLOSE,
            _ => page_of(&TEN, seen, 0),
        };
        let server = Server::new(reset_on_page_3).await;
        assert_eq!(
            read(&server, paging).await,
            ((1..=10).collect(), String::new())
        );
        let mut targets = server.targets();
        assert_eq!(targets.remove(2), targets[2]);
        assert!(
            targets
                .iter()
                .all(|it| targets.iter().filter(|other| *other == it).count() == 1)
        );
        assert!(
            server
                .seen()
                .iter()
                .all(|it| it.headers["authorization"] == "Bearer token")
        );
    }
}

#[tokio::test]
async fn each_page_has_a_fresh_allowance() {
    let flaky = |seen: &Seen, number| match number % 4 {
        3 => page_of(&TEN, seen, 0),
        _ => status(503),
    };
    let server = Server::new(flaky).await;
    assert_eq!(
        read(&server, Paging::link().records("/data")).await.0.len(),
        10
    );
}

#[tokio::test]
async fn an_offset_starts_at_the_requests_own_and_leaves_the_rest_of_the_query() {
    let server = Server::new(|seen, _| page_of(&TEN, seen, 0)).await;
    let paging = Paging::offset("at").records("/data");
    let (ids, _) = run(&server.url("/list?q=a%20b&at=8&flag"), paging, None, NEVER).await;
    assert_eq!(ids, [9, 10]);
    assert_eq!(server.targets()[1], "/list?q=a%20b&flag&at=10");
}

#[tokio::test]
async fn a_malformed_record_is_dead_lettered_as_it_came() {
    let body = format!(
        r#"[{{"id": {}}}, {{"id": "hunter2"}}, {{}}, {{"id": 2}}]"#,
        u128::MAX
    );
    let server = Server::script([reply(200, &[], body)]).await;
    let letters = Log::default();
    let node = source(&server.url("/"), Paging::link()).dead_letters(review(letters.clone()));
    let records = Pipeline::new(node).collect().await.unwrap();
    assert!(records.iter().map(|it| it.id).eq([u128::MAX, 2]));
    let letters = letters.lock().unwrap();
    assert_eq!(
        [&letters[0].0, &letters[1].0],
        [r#"{"id": "hunter2"}"#, "{}"]
    );
    assert!(!letters[0].1.contains("hunter2") && letters[1].1.contains("missing field `id`"));
}

#[tokio::test]
async fn paging_that_goes_wrong_fails_with_no_record_repeated() {
    let other = Server::script([status(200)]).await;
    let linked = |to: &str| reply(200, &[&format!("link: <{to}>; rel=next")], r#"[{"id": 1}]"#);
    for (answer, paging, records, words) in [
        (linked("/list"), Paging::link(), 1, "read before"),
        (linked(&other.url("/")), Paging::link(), 1, "another origin"),
        (linked("/"), Paging::offset("ofset"), 1, "know `ofset`"),
        (
            reply(200, &[], r#"{"error": 1}"#),
            Paging::link(),
            0,
            "no array",
        ),
        (reply(200, &[], "<html>"), Paging::link(), 0, "not JSON"),
        (
            reply(200, &[], r#"{"data": [], "next": {}}"#),
            cursor(),
            0,
            "not a string",
        ),
    ] {
        let (ids, error) = read(&Server::script([answer]).await, paging).await;
        assert!(
            ids.len() == records && error.contains(words),
            "{ids:?} {error}"
        );
    }
    assert_eq!(other.count(), 0);
}

#[tokio::test]
async fn an_empty_page_ends_a_list_only_if_it_leads_nowhere_new() {
    let pages = [
        r#"null, "next": "a""#,
        r#"[{"id": 1}], "next": "b""#,
        r#"[], "next": "b""#,
    ];
    let server =
        Server::script(pages.map(|it| reply(200, &[], format!(r#"{{"data": {it}}}"#)))).await;
    let paging = || Paging::cursor("at", "/next").records("/data");
    assert_eq!(read(&server, paging()).await, (vec![1], String::new()));
    assert_eq!(
        read(&Server::script([status(204)]).await, paging()).await,
        (vec![], String::new())
    );
}

#[tokio::test]
async fn bad_settings_are_refused_at_once() {
    let (client, server) = (client(), Server::script([status(200)]).await);
    let url = server.url("/?at=first");
    for (request, paging, words) in [
        (client.post(&url), Paging::link(), "idempotent"),
        (
            client.get(&url),
            Paging::link().records("a.b"),
            "write `/a/b`",
        ),
        (client.get(&url), Paging::offset("at"), "whole number"),
        (
            client.get(&url),
            Paging::cursor("/at", "/next"),
            "JSON body",
        ),
    ] {
        let error = http::source::<Record>(request, paging).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_job_resumes_after_its_last_record_without_the_earlier_pages() {
    for paging in pagings() {
        for fail_at in [1, 2, 5, 7, 10] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("checkpoint");
            let server = Server::new(|seen, _| page_of(&TEN, seen, 0)).await;
            let url = server.url("/list");
            let (before, error) = run(&url, paging.clone(), Some(&path), fail_at).await;
            assert!(error.is_some());

            let (after, error) = run(&url, paging.clone(), Some(&path), NEVER).await;
            assert!(error.is_none(), "{error:?}");
            assert_eq!([before, after].concat(), (1..=10).collect::<Vec<_>>());
            let first_pages = server.targets().iter().filter(|it| *it == "/list").count();
            assert_eq!(first_pages, if fail_at < 5 { 2 } else { 1 });
        }
    }
}

#[sink]
fn note_key(
    record: &Record,
    keys: Log<Key>,
    fail_at: u128,
    #[context] cx: &Context,
) -> std::io::Result<()> {
    keys.lock().unwrap().push(cx.key());
    match record.id == fail_at {
        true => Err(std::io::ErrorKind::StorageFull.into()),
        false => Ok(()),
    }
}

#[tokio::test]
async fn a_record_keeps_its_key_when_the_service_makes_new_cursors() {
    let pages = [
        (1, Some("a")),
        (2, Some("b")),
        (3, None),
        (2, Some("c")),
        (3, None),
    ];
    let page = |(id, next)| json!({"data": [{"id": id}], "next": next});
    let server = Server::script(pages.map(|it| reply(200, &[], page(it)))).await;
    let (folder, keys) = (tempfile::tempdir().unwrap(), Log::default());
    for fail_at in [3, NEVER] {
        let list = source(
            &server.url("/"),
            Paging::cursor("at", "/next").records("/data"),
        );
        let job = Pipeline::new(list).to(note_key(keys.clone(), fail_at));
        let ended = job.checkpoint(folder.path().join("checkpoint")).run().await;
        assert_eq!(ended.is_ok(), fail_at == NEVER);
    }

    assert_eq!(
        server.targets(),
        ["/", "/?at=a", "/?at=b", "/?at=a", "/?at=c"]
    );
    let keys = keys.lock().unwrap();
    assert!(
        keys.len() == 4 && keys[1] != keys[2] && keys[2] == keys[3],
        "{keys:?}"
    );
}

#[tokio::test]
async fn a_list_that_has_changed_is_resumed_by_id_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let list = Log::new(Mutex::new(TEN.to_vec()));
    let served = list.clone();
    let server =
        Server::new(move |seen, number| page_of(&served.lock().unwrap(), seen, number)).await;
    let paging = Paging::offset("at").records("/data").id("/id");
    let run = async |target, fail_at| {
        run(&server.url(target), paging.clone(), Some(&path), fail_at).await
    };
    assert_eq!(run("/list", 6).await.0, [1, 2, 3, 4, 5]);

    let (_, error) = run("/other", NEVER).await;
    assert!(error.unwrap().to_string().contains("another request"));

    *list.lock().unwrap() = (3..=10).collect();
    let (ids, error) = run("/list", NEVER).await;
    assert!(ids.is_empty() && error.unwrap().to_string().contains("no longer on its page"));

    *list.lock().unwrap() = (2..=10).collect();
    assert_eq!(run("/list", NEVER).await.0, [6, 7, 8, 9, 10]);
}

#[tokio::test]
async fn a_misspelt_pointer_is_not_taken_for_the_last_page() {
    let server = Server::new(|seen, _| page_of(&TEN, seen, 0)).await;
    for paging in [
        Paging::next_url("/nxet"),
        Paging::cursor("at", "/meta/0/numbre"),
        Paging::cursor("at", "/data/2/di"),
    ] {
        let (ids, error) = read(&server, paging.records("/data")).await;
        assert!(
            ids.is_empty() && error.contains("has nothing at `/"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_last_page_may_leave_its_cursor_out() {
    let paging = || Paging::cursor("at", "/next").records("/data");
    let page = |rest: &str| reply(200, &[], format!(r#"{{"data": [{{"id": 1}}]{rest}}}"#));
    let last = reply(200, &[], r#"{"data": [{"id": 2}], "kind": "list"}"#);
    let linked = reply(200, &["link: </2>; rel=next"], r#"{"data": [{"id": 1}]}"#);
    for (pages, paging, expected) in [
        (
            vec![page(r#", "next": "a""#), last.clone()],
            paging(),
            vec![1, 2],
        ),
        (vec![page("")], paging(), vec![1]),
        (
            vec![page(r#", "meta": {"more": false, "left": 0}"#)],
            paging(),
            vec![1],
        ),
        (
            vec![page(r#", "next": null, "kind": "list""#)],
            paging(),
            vec![1],
        ),
        (vec![last.clone()], paging().omitted_on_last_page(), vec![2]),
        (vec![last], paging(), vec![]),
        (vec![page(r#", "more": true"#)], paging(), vec![]),
        (vec![linked], paging(), vec![]),
    ] {
        let (ids, error) = read(&Server::script(pages).await, paging).await;
        assert_eq!(
            error.contains("omitted_on_last_page"),
            expected.is_empty(),
            "{error}"
        );
        assert_eq!(error.is_empty(), !expected.is_empty(), "{error}");
        assert_eq!(ids, expected);
    }
}

fn cursor() -> Paging {
    Paging::cursor("at", "/next").records("/data")
}

const FIRST: &str = r#"{"ok": true, "data": [{"id": 1}], "next": "a"}"#;
const LAST: &str = r#"{"ok": true, "data": [{"id": 2}], "next": null}"#;

#[tokio::test]
async fn a_200_that_is_no_page_is_fetched_again_and_never_ends_the_list() {
    for broken in [
        r#"{"data": null, "errors": [{"message": "timeout"}]}"#,
        r#"{"data": [], "errors": [{"message": "timeout"}]}"#,
        r#"{"data": [{"id": 9}], "error": "half of the shards failed"}"#,
        r#"{"data": null, "message": "try again"}"#,
        r#"{"message": "try again"}"#,
        r#"{"ok": false}"#,
        r#"{"data": null}"#,
        "<html>down for maintenance</html>",
        "null",
        "",
    ] {
        let once = Server::script([FIRST, broken, LAST].map(ok)).await;
        assert_eq!(
            read(&once, cursor()).await,
            (vec![1, 2], String::new()),
            "{broken}"
        );

        let always = Server::script([FIRST, broken].map(ok)).await;
        let (ids, error) = read(&always, cursor()).await;
        assert!(
            ids == [1] && error.contains("exhausted"),
            "{broken}: {error}"
        );
    }
}

#[tokio::test]
async fn a_first_page_with_no_body_is_fetched_again() {
    let server = Server::script(["", FIRST, LAST].map(ok)).await;
    assert_eq!(read(&server, cursor()).await, (vec![1, 2], String::new()));
}

#[tokio::test]
async fn a_page_may_leave_out_its_empty_array() {
    for (pages, expected) in [
        (&[FIRST, "{}"][..], &[1][..]),
        (&[FIRST, r#"{"ok": true, "errors": []}"#], &[1]),
        (
            &[FIRST, r#"{"ok": true, "data": null, "next": null}"#],
            &[1],
        ),
        (&[FIRST, r#"{"next": "b"}"#, LAST], &[1, 2]),
        (&[r#"{"resultSizeEstimate": 0}"#], &[]),
    ] {
        let server = Server::script(Vec::from_iter(pages.iter().map(ok))).await;
        assert_eq!(
            read(&server, cursor()).await,
            (expected.to_vec(), String::new())
        );
    }
}

#[tokio::test]
async fn a_misspelt_array_is_not_taken_for_an_empty_one() {
    for page in [FIRST, LAST, r#"{"data": [{"id": 0}]}"#] {
        let paging = cursor().records("/dta").omitted_on_last_page();
        let (_, error) = read(&Server::script([ok(page)]).await, paging).await;
        assert!(error.contains("no array at `/dta`"), "{error}");
    }
}

#[tokio::test]
async fn one_token_for_every_page_is_read_until_the_empty_page() {
    let page = |ids: &[u32]| {
        let records = Vec::from_iter(ids.iter().map(|id| json!({"id": id})));
        ok(json!({"data": records, "next": "same"}))
    };
    let server = Server::script([page(&[1]), page(&[2]), page(&[3]), page(&[])]).await;
    assert_eq!(
        read(&server, cursor()).await,
        (vec![1, 2, 3], String::new())
    );
}

#[tokio::test]
async fn a_record_that_an_insertion_pushes_onto_the_next_page_is_sent_once() {
    let paging = Paging::offset("at").records("/data");
    for paging in [
        paging.clone(),
        paging.clone().id("/id"),
        paging.id("/id").unchanging(),
    ] {
        for after in 1..4 {
            let grown = [&[0][..], &TEN].concat();
            let server = Server::new(move |seen, number| {
                page_of(if number < after { &TEN } else { &grown }, seen, 0)
            });
            let found = read(&server.await, paging.clone()).await;
            assert_eq!(found, ((1..=10).collect(), String::new()), "{after}");
        }
    }
}

#[tokio::test]
async fn a_removal_during_the_read_costs_no_other_record_or_fails_the_run() {
    for (paging, step) in [(Paging::offset("at"), 1), (Paging::numbered("at", 0), 3)] {
        // Record 2 goes after each request in turn. Record 3 ends the first page.
        for (gone, after) in (1..8).map(|after| (2, after)).chain([(3, 1)]) {
            let server = Server::new(move |seen, number| {
                let at = seen.query("at").map_or(0, |it| it.parse().unwrap());
                let left = TEN.iter().filter(|&&id| number < after || id != gone);
                let page = left.skip(at * step).take(3).map(|id| json!({"id": id}));
                ok(json!(Vec::from_iter(page)))
            });
            let (ids, error) = read(&server.await, paging.clone()).await;
            match error.contains("no longer on its page") {
                true => assert!(ids.iter().copied().eq(1..=ids.len() as u128), "{ids:?}"),
                false => assert_eq!((ids, &*error), ((1..=10).collect(), "")),
            }
            assert!(
                after > 4 || error.is_empty() == (gone == 2),
                "{after}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn an_offset_is_not_taken_for_a_page_number() {
    let server = Server::script([status(204)]).await;
    for name in ["page", "pageNumber", "page[number]"] {
        let refused = http::source::<Record>(client().get(server.url("/")), Paging::offset(name));
        assert!(
            refused
                .unwrap_err()
                .to_string()
                .contains("Paging::numbered")
        );
    }
}

/// The keys that the sink is given, up to and with that of `fail_at`.
///
/// A checkpoint holds a digest of the URL, so the server stands in as the proxy for a fixed one.
async fn keys(server: &Server, paging: Paging, checkpoint: &Path, fail_at: u128) -> Vec<String> {
    let proxy = Proxy::all(server.url("")).unwrap();
    let client = Client::builder().resilience(quick()).proxy(proxy);
    let request = client.build().unwrap().get("http://shop.invalid/list");
    let keys = Log::default();
    let job = Pipeline::new(http::source::<Record>(request, paging).unwrap());
    let job = job
        .to(note_key(keys.clone(), fail_at))
        .checkpoint(checkpoint);
    assert_eq!(job.run().await.is_ok(), fail_at == NEVER);
    keys.lock().unwrap().iter().map(Key::to_string).collect()
}

#[tokio::test]
async fn a_record_with_an_id_keeps_its_key_on_another_page() {
    let folder = tempfile::tempdir().unwrap();
    let (path, paging) = (folder.path().join("checkpoint"), cursor().id("/id"));
    let before = r#"{"data": [{"id": 1}, {"id": 2}], "next": null}"#;
    let server = Server::script([before, FIRST, LAST].map(ok)).await;
    let first = keys(&server, paging.clone(), &path, 2).await;
    assert_eq!(keys(&server, paging, &path, NEVER).await, first[1..]);
}

/// The checkpoints and keys are those that 0.1.0 made, stopped before any record and after five.
#[tokio::test]
async fn a_job_from_the_first_version_resumes_with_the_keys_that_it_had() {
    let server = Server::new(|seen, _| page_of(&TEN, seen, 0)).await;
    let paging = Paging::cursor("at", "/meta/0/number")
        .records("/data")
        .id("/id");
    for (checkpoint, next, expected) in [
        (
            r#"{"format":1,"checksum":"5bd5cc44-6610-88b2-ac19-05845b281de0","saved":{"job":"5a964df1-d1b5-8f40-9e66-0b03bbbc73c9","ends":["http_source","note_key"],"phase":"reading","watermark":0,"sources":{},"state":{"http_source":{"format":1,"request":5589071776739596922}}}}"#,
            1,
            [
                "27093a3a-cc5a-846d-aa0a-63b87ed4316b",
                "a220d5af-bb89-8439-a9fb-62df3a54c2b5",
            ],
        ),
        (
            r#"{"format":1,"checksum":"7e826c7b-8ada-8e94-beb7-51301e07b380","saved":{"job":"2adeee26-e238-8652-bf34-9da4f97bbf84","ends":["http_source","note_key"],"phase":"reading","watermark":5,"sources":{"http_source":{"items":5,"position":{"page":"3","page_number":1,"index":1,"record":10535830943817708124}}},"state":{"http_source":{"format":1,"request":5589071776739596922}}}}"#,
            6,
            [
                "0cd7a05a-18fe-81d2-a7aa-6a611ab90bb0",
                "a82a17a6-7fc1-8d77-9932-8b9719f432a2",
            ],
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checkpoint");
        std::fs::write(&path, checkpoint).unwrap();
        // The second run reads a checkpoint that this version has written.
        assert_eq!(
            keys(&server, paging.clone(), &path, next + 1).await,
            expected
        );
        let rest = keys(&server, paging.clone(), &path, NEVER).await;
        assert_eq!((&*rest[0], rest.len() as u128), (expected[1], 10 - next));
    }
}

#[tokio::test]
async fn a_decimal_keeps_its_digits() {
    let server = Server::script([ok("[12345678901234567.89, 19.90]")]).await;
    let source =
        http::source::<rust_decimal::Decimal>(client().get(server.url("/")), Paging::link());
    let amounts = Pipeline::new(source.unwrap()).collect().await.unwrap();
    let amounts = Vec::from_iter(amounts.iter().map(ToString::to_string));
    assert_eq!(amounts, ["12345678901234567.89", "19.90"]);
}

#[tokio::test]
async fn an_error_beside_nested_records_does_not_end_the_list() {
    let page = |rest: &str| ok(format!(r#"{{"result": {rest}}}"#));
    let (first, last) = (
        page(r#"{"rows": [{"id": 1}], "next": "a"}"#),
        page(r#"{"rows": [{"id": 2}]}"#),
    );
    for broken in ["null", r#"{"error": "busy"}"#, r#"{"reason": "busy"}"#] {
        let server = Server::script([first.clone(), page(broken), last.clone()]).await;
        let paging = Paging::cursor("at", "/result/next").records("/result/rows");
        assert_eq!(
            read(&server, paging).await,
            (vec![1, 2], String::new()),
            "{broken}"
        );
    }
}

#[tokio::test]
async fn a_scroll_that_nobody_declared_does_not_lose_its_only_other_page() {
    let (second, end) = (
        r#"{"data": [{"id": 2}], "next": "a"}"#,
        r#"{"data": [], "next": "a"}"#,
    );
    let server = Server::script([ok(FIRST), CLOSE, ok(end), ok(FIRST), ok(second), ok(end)]).await;
    assert_eq!(read(&server, cursor()).await, (vec![1, 2], String::new()));
}
