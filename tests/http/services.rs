//! The source and the sink against mocks in the shapes of well-known services.

use std::sync::Mutex;

use serde_json::{Value, json};
use steadline::{Failure, Pipeline, Verdict};
use steadline_connectors::http::{
    self, Client, Entry, Error, Paging, Request, Response, StatusCode, Writer,
};

use crate::client;
use crate::server::{CLOSE, Reply, Seen, Server, ok, reply, status};
use crate::sink::{Letters, letters_of, review};
use crate::source::{NEVER, run_request};

/// The records of a list of seven, three at a time, that come after the first `count`.
fn after(count: u64) -> Vec<Value> {
    (count + 1..=7)
        .take(3)
        .map(|id| json!({"id": id}))
        .collect()
}

fn number(text: Option<impl AsRef<str>>) -> Option<u64> {
    Some(text?.as_ref().parse().unwrap())
}

/// Checks that the list is read whole, in one run and also when a job is resumed at any record.
/// Returns the requests of the one run.
async fn reads_all(
    server: &Server,
    request: impl Fn(&Client) -> Request,
    paging: Paging,
) -> Vec<Seen> {
    let (client, all) = (client(), Vec::from_iter(1..=7));
    let (ids, error) = run_request(request(&client), paging.clone(), None, NEVER).await;
    assert!(ids == all && error.is_none(), "{ids:?} {error:?}");
    let seen = server.seen();
    for fail_at in [2, 4, 5, 7] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checkpoint");
        let run = |fail_at| run_request(request(&client), paging.clone(), Some(&path), fail_at);
        let (before, after) = (run(fail_at).await.0, run(NEVER).await);
        assert!(after.1.is_none(), "{:?}", after.1);
        assert_eq!([before, after.0].concat(), all);
    }
    seen
}

fn targets(seen: &[Seen]) -> Vec<&str> {
    seen.iter().map(|it| &*it.target).collect()
}

#[tokio::test]
async fn github_is_read_by_its_links_or_its_page_numbers_through_a_secondary_limit() {
    let github = |seen: &Seen, requests| {
        if requests == 1 {
            let limit = json!({"message": "You have exceeded a secondary rate limit."});
            return reply(403, &["x-ratelimit-remaining: 4990"], limit);
        }
        let page = number(seen.query("page")).unwrap_or(1);
        let link = format!(
            r#"link: </issues?page={}>; rel="next", </issues?page=3>; rel="last""#,
            page + 1
        );
        reply(
            200,
            (page < 3).then_some(&*link).as_slice(),
            json!(after((page - 1) * 3)),
        )
    };
    for (paging, expected) in [
        (Paging::link(), &["", "?page=2", "?page=2", "?page=3"][..]),
        (
            Paging::numbered("page", 1).unchanging(),
            &["?page=1", "?page=2", "?page=2", "?page=3", "?page=4"],
        ),
    ] {
        let server = Server::new(github).await;
        let seen = reads_all(&server, |it| it.get(server.url("/issues")), paging).await;
        let queries = targets(&seen).into_iter().map(|it| &it["/issues".len()..]);
        assert_eq!(Vec::from_iter(queries), expected);
    }
}

#[tokio::test]
async fn pages_can_be_numbered_from_0_in_a_body_and_end_with_a_404() {
    let server = Server::new(
        |seen, _| match seen.json()["paging"]["page"].as_u64().unwrap() {
            page @ 0..3 => ok(json!(after(page * 3))),
            _ => reply(404, &[], r#"{"error": "no such page"}"#),
        },
    );
    let server = server.await;
    let request = |client: &Client| {
        let request = client
            .post(server.url("/"))
            .body(r#"{"over": 12345678901234567.890}"#);
        request.idempotent().accept(StatusCode::NOT_FOUND)
    };
    let seen = reads_all(&server, request, Paging::numbered("/paging/page", 0)).await;
    assert_eq!(
        seen[1].body,
        r#"{"over":12345678901234567.890,"paging":{"page":1}}"#
    );
}

fn stripe(seen: &Seen, _: usize) -> Reply {
    let count = number(seen.query("starting_after")).unwrap_or(0);
    ok(json!({"object": "list", "url": "/v1/charges", "has_more": count < 6, "data": after(count)}))
}

#[tokio::test]
async fn stripe_is_read_after_its_last_id_while_it_has_more() {
    let paging = Paging::after_last("starting_after", "/id").records("/data");
    for (paging, requests) in [(paging.clone().has_more("/has_more"), 3), (paging, 4)] {
        let server = Server::new(stripe).await;
        let seen = reads_all(&server, |it| it.get(server.url("/?limit=3")), paging).await;
        assert_eq!(targets(&seen)[2], "/?limit=3&starting_after=6");
        assert_eq!(seen.len(), requests);
    }
}

#[tokio::test]
async fn a_misspelt_flag_or_id_fails_the_run_before_any_record() {
    let server = Server::new(stripe).await;
    for (paging, words) in [
        (
            Paging::after_last("starting_after", "/id").has_more("/more"),
            "`false` at `/more`",
        ),
        (
            Paging::after_last("starting_after", "/di"),
            "nothing at `/di`",
        ),
        (
            Paging::cursor("starting_after", "/next").has_more("/has_more"),
            "no way to the next",
        ),
    ] {
        let request = client().get(server.url("/"));
        let (ids, error) = run_request(request, paging.records("/data"), None, NEVER).await;
        let error = error.unwrap().to_string();
        assert!(ids.is_empty() && error.contains(words), "{error}");
    }
}

fn slack_is_ok(response: &Response) -> Result<(), Failure> {
    let verdict = match response.json::<Value>()?["error"].as_str() {
        None => return Ok(()),
        Some("ratelimited") => Verdict::Throttled(None),
        Some("msg_too_long") => Verdict::Permanent,
        Some(_) => Verdict::Fatal,
    };
    Err(Error::new(verdict, "Slack said no").into())
}

fn slack_error(error: &str) -> Reply {
    ok(json!({"ok": false, "error": error}))
}

#[tokio::test]
async fn slack_is_read_until_its_cursor_is_empty_through_an_error_in_a_200() {
    let server = Server::new(|seen, requests| {
        let count = number(seen.query("cursor")).unwrap_or(0);
        let next = if count < 6 {
            (count + 3).to_string()
        } else {
            String::new()
        };
        match requests {
            1 => slack_error("internal_error"),
            _ => ok(
                json!({"ok": true, "members": after(count), "response_metadata": {"next_cursor": next}}),
            ),
        }
    });
    let server = server.await;
    let paging = Paging::cursor("cursor", "/response_metadata/next_cursor").records("/members");
    let seen = reads_all(&server, |it| it.get(server.url("/")), paging).await;
    assert_eq!(
        targets(&seen),
        ["/", "/?cursor=3", "/?cursor=3", "/?cursor=6"]
    );
}

#[tokio::test]
async fn a_check_gives_each_of_slacks_errors_its_verdict() {
    let (sent, too_long) = (ok(r#"{"ok": true}"#), slack_error("msg_too_long"));
    let replies = [
        slack_error("ratelimited"),
        sent,
        too_long,
        ok("<html>"),
        slack_error("invalid_auth"),
    ];
    let (server, letters) = (Server::script(replies).await, Letters::default());
    let sink = http::sink::<u32>(client().post(server.url("/")).check(slack_is_ok)).unwrap();
    let job = Pipeline::iter(1..=5).to(sink.dead_letters(review(letters.clone())));
    let error = job.run().await.unwrap_err();

    assert_eq!(error.verdict(), Verdict::Fatal);
    assert!(
        error.to_string().contains("HTTP 200, but Slack said no"),
        "{error}"
    );
    letters.lock().unwrap().sort_by_key(|it| it.0);
    assert_eq!(
        *letters.lock().unwrap(),
        [(2, Verdict::Permanent), (3, Verdict::Unknown)]
    );
    assert!(
        server
            .seen()
            .iter()
            .map(|it| &it.body)
            .eq(["1", "1", "2", "3", "4"])
    );
}

#[tokio::test]
async fn a_checked_call_is_repeated_if_its_reply_is_unreadable_and_keeps_the_last() {
    let server = Server::script([ok("<html>"), slack_error("msg_too_long")]).await;
    let request = client().get(server.url("/")).check(slack_is_ok);
    let error = request.send().await.unwrap_err();
    assert_eq!((error.verdict(), error.attempts()), (Verdict::Permanent, 2));
    assert!(
        error
            .response()
            .unwrap()
            .text()
            .unwrap()
            .contains("msg_too_long")
    );
}

#[tokio::test]
async fn google_leaves_out_its_empty_arrays_and_its_last_token() {
    let server = Server::new(|seen, requests| {
        let mut page = json!({"kind": "drive#fileList", "etag": requests.to_string()});
        let (count, next) = match seen.query("pageToken").as_deref() {
            None => (0, "b"),
            Some("b") => (7, "c"),
            Some("c") => (3, "d"),
            Some("d") => (6, "e"),
            Some(_) => return ok(page),
        };
        page["nextPageToken"] = next.into();
        if count < 7 {
            page["files"] = after(count).into();
        }
        ok(page)
    });
    let server = server.await;
    let paging = Paging::cursor("pageToken", "/nextPageToken").records("/files");
    let paging = paging.omitted_on_last_page();
    let seen = reads_all(&server, |it| it.get(server.url("/")), paging.clone()).await;
    assert_eq!(seen.len(), 5);

    let nothing = client().get(server.url("/?pageToken=e"));
    let (ids, error) = run_request(nothing, paging, None, NEVER).await;
    assert!(ids.is_empty() && error.is_none(), "{error:?}");
}

fn connection() -> Paging {
    Paging::cursor("/variables/after", "/data/orders/pageInfo/endCursor")
        .records("/data/orders/nodes")
        .has_more("/data/orders/pageInfo/hasNextPage")
}

#[tokio::test]
async fn a_graphql_connection_gets_its_cursor_in_the_body() {
    let server = Server::new(|seen, requests| {
        let count = number(seen.json()["variables"]["after"].as_str()).unwrap_or(0);
        let info = json!({"hasNextPage": count < 6, "endCursor": (count + 3).to_string()});
        ok(match requests {
            1 => json!({"data": null, "errors": [{"message": "Something went wrong"}]}),
            _ => json!({"data": {"orders": {"nodes": after(count), "pageInfo": info}}}),
        })
    });
    let server = server.await;
    let query = |after| json!({"query": "query($after: String) { … }", "variables": {"first": 3, "after": after}});
    let request = |it: &Client| it.post(server.url("/")).json(&query(None)).idempotent();
    let seen = reads_all(&server, request, connection()).await;
    let bodies = Vec::from_iter(seen.iter().map(Seen::json));
    assert_eq!(bodies, [None, Some("3"), Some("3"), Some("6")].map(query));
}

#[tokio::test]
async fn a_graphql_answer_with_errors_is_read_only_if_a_check_lets_it_pass() {
    let orders = json!({"nodes": after(6), "pageInfo": {"hasNextPage": false}});
    let partial = json!({"data": {"orders": orders}, "errors": [{"path": ["orders", 0, "buyer"]}]});
    let server = Server::script([ok(partial)]).await;
    let request = || client().post(server.url("/")).json(&json!({})).idempotent();

    let (ids, error) = run_request(request(), connection(), None, NEVER).await;
    assert!(ids.is_empty() && error.unwrap().to_string().contains("`errors`"));
    let (ids, error) = run_request(request().check(|_| Ok(())), connection(), None, NEVER).await;
    assert!(ids == [7] && error.is_none(), "{error:?}");
}

fn hits(count: u64) -> Value {
    let mut hits = after(count);
    for hit in &mut hits {
        hit["sort"] = json!([hit["id"], "tie"]);
    }
    json!({"_scroll_id": "one", "hits": {"hits": hits}})
}

#[tokio::test]
async fn elasticsearch_is_searched_after_the_last_sort_values() {
    let search = |seen: &Seen, _| ok(hits(seen.json()["search_after"][0].as_u64().unwrap_or(0)));
    let server = Server::new(search).await;
    let request = |it: &Client| {
        it.post(server.url("/"))
            .json(&json!({"size": 3}))
            .idempotent()
    };
    let paging = Paging::after_last("/search_after", "/sort").records("/hits/hits");
    let seen = reads_all(&server, request, paging).await;
    assert_eq!(
        seen[1].json(),
        json!({"size": 3, "search_after": [3, "tie"]})
    );
}

/// A scroll that moves on with every request, even those whose replies are `lost`.
async fn scroll(lost: impl Fn(usize, u64) -> bool + Send + Sync + 'static) -> Server {
    let place = Mutex::new(0);
    let server = Server::new(move |seen, requests| {
        let mut place = place.lock().unwrap();
        *place = if seen.target == "/" { 0 } else { *place + 3 };
        if lost(requests, *place) {
            CLOSE
        } else {
            ok(hits(*place))
        }
    });
    server.await
}

#[tokio::test]
async fn a_scroll_that_loses_a_page_is_started_again_and_repeats_nothing() {
    let token = Paging::cursor("scroll_id", "/_scroll_id");
    let elsewhere = |client: Client| {
        Paging::custom(move |page| {
            let next = json!({"scroll": "1m", "scroll_id": page.json::<Value>()?["_scroll_id"]});
            Ok(Some(
                client.post(page.url().join("/_search/scroll")?).json(&next),
            ))
        })
    };
    for paging in [token.clone().scroll(), token, elsewhere(client()).scroll()] {
        for lost in 0..5 {
            let server = scroll(move |requests, _| requests == lost).await;
            let paging = paging.clone().records("/hits/hits");
            reads_all(&server, |it| it.get(server.url("/")), paging).await;
        }
    }
}

#[tokio::test]
async fn a_scroll_that_always_loses_a_page_fails_the_run() {
    let server = scroll(|_, place| place == 6).await;
    let paging = Paging::cursor("scroll_id", "/_scroll_id").records("/hits/hits");
    let (ids, error) =
        run_request(client().get(server.url("/")), paging.scroll(), None, NEVER).await;
    assert_eq!(ids, [1, 2, 3, 4, 5, 6]);
    assert!(error.unwrap().to_string().contains("scroll was lost"));
}

#[tokio::test]
async fn a_closure_can_carry_a_cursor_in_a_header() {
    let server = Server::new(|seen, _| {
        let count = number(seen.headers.get("x-continuation")).unwrap_or(0);
        let next = (count < 6).then(|| format!("x-continuation: {}", count + 3));
        reply(200, next.as_deref().as_slice(), json!(after(count)))
    });
    let (server, client) = (server.await, client());
    let paging = Paging::custom(move |page| {
        let token = page.headers().get("x-continuation");
        Ok(token.map(|it| client.get(page.url().clone()).header("x-continuation", it)))
    });
    let seen = reads_all(&server, |it| it.get(server.url("/")), paging).await;
    assert_eq!(seen.len(), 3);
}

fn bulk_outcomes(response: &Response, _: usize) -> Result<Vec<Result<(), Failure>>, Failure> {
    let reply: Value = response.json()?;
    let items = reply["items"].as_array().into_iter().flatten();
    let outcome = |item: &Value| match item["index"]["status"].as_u64().unwrap() as u16 {
        200..300 => Ok(()),
        status => Err(Error::new(Verdict::of_http_status(status), "not indexed").into()),
    };
    Ok(items.map(outcome).collect())
}

#[tokio::test]
async fn each_item_of_a_bulk_request_gets_its_own_outcome() {
    let server = Server::new(|seen, _| {
        let documents = seen.body.lines().skip(1).step_by(2);
        let item = |document| json!({"index": {"status": if document == "3" { 400 } else { 201 }}});
        ok(json!({"took": 2, "errors": true, "items": Vec::from_iter(documents.map(item))}))
    });
    let (server, letters) = (server.await, Letters::default());
    let request = client()
        .post(server.url("/_bulk"))
        .header("content-type", "application/x-ndjson");
    let lines = |batch: &[Entry<'_, u32>]| {
        let lines =
            |it: &Entry<'_, u32>| format!("{}\n{}\n", json!({"index": {"_id": it.item}}), it.json);
        batch.iter().map(lines).collect::<String>()
    };
    let sink = Writer::new(request)
        .outcomes(bulk_outcomes)
        .batch_sink_with(4, lines);
    let sink = sink.unwrap().dead_letters(review(letters.clone()));
    Pipeline::iter(1..=5).to(sink).run().await.unwrap();

    assert_eq!(*letters.lock().unwrap(), [(3, Verdict::Permanent)]);
    let seen = server.seen();
    assert_eq!(seen[0].headers["content-type"], "application/x-ndjson");
    assert_eq!(
        (seen.len(), &*seen[1].body),
        (2, "{\"index\":{\"_id\":5}}\n5\n")
    );
}

#[tokio::test]
async fn outcomes_are_read_from_a_207_and_are_unknown_if_they_do_not_fit() {
    let item = |status| json!({"index": {"status": status}});
    let unknown = [(1, Verdict::Unknown), (2, Verdict::Unknown)];
    for (answer, expected) in [
        (
            reply(207, &[], json!({"items": [item(400), item(200)]})),
            &[(1, Verdict::Permanent)][..],
        ),
        (ok(json!({"items": [item(200)]})), &unknown),
        (status(200), &unknown),
    ] {
        let server = Server::script([answer]).await;
        let writer = Writer::new(client().post(server.url("/"))).outcomes(bulk_outcomes);
        assert_eq!(letters_of(writer, [1, 2]).await, expected);
        assert_eq!(server.count(), 1);
    }
}

#[tokio::test]
async fn an_entry_has_the_same_key_when_a_resumed_job_puts_it_in_another_batch() {
    let list = Server::script([ok("[1, 2, 3]")]).await;
    let server = Server::script([status(401), status(200)]).await;
    let folder = tempfile::tempdir().unwrap();
    for size in [3, 1] {
        let keys = |batch: &[Entry<'_, u32>]| {
            batch
                .iter()
                .map(|it| format!("{} ", it.key))
                .collect::<String>()
        };
        let sink = Writer::new(client().post(server.url("/"))).batch_sink_with(size, keys);
        let source = http::source::<u32>(client().get(list.url("/")), Paging::link());
        let job = Pipeline::new(source.unwrap()).to(sink.unwrap());
        let ended = job.checkpoint(folder.path().join("checkpoint")).run().await;
        assert_eq!(ended.is_ok(), size == 1);
    }
    let bodies = Vec::from_iter(server.seen().into_iter().map(|it| it.body));
    assert_eq!((bodies.len(), &bodies[0]), (4, &bodies[1..].concat()));
}
