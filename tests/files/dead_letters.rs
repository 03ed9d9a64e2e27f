use std::convert::Infallible;
use std::fs;
use std::future::ready;
use std::path::PathBuf;

use anyhow::anyhow;
use serde_json::json;
use steadline::{Mark, Output, Pipeline, Settlement, source, transform};
use steadline_connectors::dead_letters::{DeadLetterFile, Replay};
use steadline_connectors::jsonl;

use crate::support::{Folder, Reject, Sale, complaint, json_lines, read, sale};

/// Sends the sales and rejects one row. Whatever is settled must be in the file already.
#[source]
async fn sales(
    #[output] out: &mut Output<Sale>,
    sales: Vec<Sale>,
    file: PathBuf,
) -> anyhow::Result<()> {
    let mut settled = 0;
    let mut out = out.track(move |tokens: Vec<()>, settlement| {
        assert_eq!(settlement, Settlement::Settled);
        settled += tokens.len();
        assert!(fs::read_to_string(&file).unwrap().matches('\n').count() >= settled);
        ready(Ok::<_, Infallible>(()))
    });
    for sale in sales {
        out.send_anonymous(sale, ()).await?;
    }
    Ok(out.reject("a,b", "malformed", ()).await?)
}

/// Fails each sale, with its city as the cause. One with no units may have been applied.
#[transform(concurrency = 64, on_item_failure = dead_letter, max_failures(in_a_row = off))]
async fn refuse(sale: &Sale) -> anyhow::Result<()> {
    let failed = Err(anyhow!(sale.city.clone()).context("refused"));
    match sale.unit_count {
        0 => Ok(failed.unknown()?),
        _ => failed,
    }
}

async fn refuse_all(items: Vec<Sale>, path: PathBuf) {
    let file = DeadLetterFile::new(&path);
    let source = sales(items, path).dead_letters(file.sink());
    let pipeline = Pipeline::new(source).then(refuse().dead_letters(file.sink()));
    pipeline.collect().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_letters_of_several_nodes_are_whole_lines_before_their_items_are_settled() {
    let folder = Folder::new();
    refuse_all(
        (1..=64).map(|n| sale("Oslo", n)).collect(),
        folder.path("dead"),
    )
    .await;

    let mut lines = json_lines(&folder.path("dead"));
    lines.sort_by_key(|line| line["index"].as_u64());
    assert!(
        lines
            .iter()
            .map(|line| line["index"].as_u64().unwrap())
            .eq(0..=64)
    );
    assert_eq!(
        (&lines[64]["type"], &lines[64]["item"]),
        (&json!("String"), &json!("a,b"))
    );
    assert!(lines[0]["time"].take().as_str().unwrap().ends_with('Z'));
    assert_ne!(lines[0]["id"].take().as_str().unwrap(), lines[1]["id"]);
    assert_eq!(
        lines[0],
        json!({
            "version": 1, "id": null, "time": null, "node": "refuse", "index": 0, "attempts": 1,
            "verdict": "permanent", "error": "refused: Oslo",
            "type": "Sale", "item": {"city": "Oslo", "unit_count": 1},
        })
    );
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_the_file() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    fs::set_permissions(folder.write("old", ""), fs::Permissions::from_mode(0o644)).unwrap();
    for path in ["new", "old"].map(|name| folder.path(name)) {
        refuse_all(vec![], path.clone()).await;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn an_error_loses_its_secrets_and_nothing_else() {
    let cases = [
        (
            "for url (https://h/p?k=SECRET&l=m): reset",
            "for url (https://h/p?[redacted]): reset",
        ),
        (
            "GET /p?SECRET, then /q#SECRET",
            "GET /p?[redacted], then /q#[redacted]",
        ),
        ("host?k=SECRET", "host?[redacted]"),
        (
            "postgres://me:S/E@CRET@db/shop is down",
            "postgres://[redacted]@db/shop is down",
        ),
        ("https://SECRET@h/", "https://[redacted]@h/"),
        (
            "host=db password='SE CRET' user=me",
            "host=db password=[redacted] user=me",
        ),
        (
            r#"{"access_token": "SE\"CRET", "n": 1}"#,
            r#"{"access_token": [redacted], "n": 1}"#,
        ),
        (
            r#"{ api_key: Some("SE CRET") }"#,
            "{ api_key: [redacted]) }",
        ),
        (
            "Authorization: Basic SECRET\nnext",
            "Authorization: [redacted]\nnext",
        ),
        ("sent Bearer SEC.RET twice", "sent Bearer [redacted] twice"),
        (
            "is /a/b.csv there? no: 1 of 2",
            "is /a/b.csv there? no: 1 of 2",
        ),
    ];
    let folder = Folder::new();
    refuse_all(
        cases.map(|(text, _)| sale(text, 1)).into(),
        folder.path("dead"),
    )
    .await;
    let lines = json_lines(&folder.path("dead"));
    for (text, expected) in cases {
        let line = lines.iter().find(|it| it["item"]["city"] == text).unwrap();
        assert_eq!(line["error"], format!("refused: {expected}"));
    }
}

#[tokio::test]
async fn replay_takes_one_type_and_leaves_out_what_may_have_been_applied() {
    let folder = Folder::new();
    let path = folder.path("dead");
    refuse_all(vec![sale("A", 1), sale("B", 0)], path.clone()).await;
    refuse_all(vec![sale("C", 3)], path.clone()).await;
    let replayed = async |replay: Replay| {
        let (items, rejects) = read(replay.source::<Sale>()).await.unwrap();
        assert_eq!(rejects, []);
        let cities: String = items.into_iter().map(|it| it.city).collect();
        (cities, replay.left_out().unknown, replay.left_out().others)
    };

    let replay = || Replay::new(&path).at_least_once();
    assert_eq!(replayed(replay()).await, ("AC".into(), 1, 2));
    assert_eq!(
        replayed(replay().include_unknown()).await,
        ("ABC".into(), 0, 2)
    );
    assert_eq!(
        replayed(replay().node("sales")).await,
        (String::new(), 0, 5)
    );
    assert_eq!(
        replayed(replay().written_as("Order")).await,
        (String::new(), 0, 5)
    );
}

#[tokio::test]
async fn replay_reports_a_damaged_line_and_refuses_a_later_format() {
    let folder = Folder::new();
    let path = folder.write("dead", r#"{"version":1,"ti"#);
    refuse_all(vec![sale("A", 1)], path.clone()).await;
    let (items, rejects) = read(Replay::new(path).source::<Sale>()).await.unwrap();
    assert_eq!(items, [sale("A", 1)]);
    assert!(matches!(rejects[..], [Reject(1, ..)]));

    let later = Replay::new(folder.write("later", r#"{"version":2}"#));
    assert!(complaint(read(later.source::<Sale>()).await).contains("format version 2"));
}

#[transform]
fn stop_at(sale: Sale, unit_count: u32) -> anyhow::Result<Sale> {
    match sale.unit_count == unit_count {
        true => Ok(Err(anyhow!("stop here")).fatal()?),
        false => Ok(sale),
    }
}

fn counts(folder: &Folder) -> Vec<u64> {
    let lines = json_lines(&folder.path("out")).into_iter();
    let mut counts = Vec::from_iter(lines.map(|it| it["unit_count"].as_u64().unwrap()));
    counts.sort();
    counts
}

#[tokio::test]
async fn each_letter_is_replayed_once_however_often_a_replay_runs_or_fails() {
    for has_checkpoint in [false, true] {
        let folder = Folder::new();
        let path = folder.path("dead");
        refuse_all((0..=50).map(|n| sale("A", n)).collect(), path.clone()).await;
        let run = async |replay: Replay, stop, checkpoint: &str| {
            let sales = Pipeline::new(replay.source::<Sale>()).then(stop_at(stop));
            let mut job = sales.to(jsonl::append(folder.path("out")));
            job = match has_checkpoint {
                true => job.checkpoint(folder.path(checkpoint)),
                false => job.store(steadline::store::Files::new(folder.path(checkpoint))),
            };
            job.run().await.map(|_| replay.left_out().replayed)
        };
        run(Replay::new(&path), 30, "first").await.unwrap_err();
        assert!((1..50).contains(&counts(&folder).len()));
        run(Replay::new(&path), 99, "first").await.unwrap();
        let again = run(Replay::new(&path).node("refuse"), 99, "second").await;
        assert_eq!((again.unwrap(), counts(&folder)), (50, (1..=50).collect()));

        refuse_all(vec![sale("A", 51)], path.clone()).await;
        run(Replay::new(&path).include_unknown(), 99, "third")
            .await
            .unwrap();
        assert_eq!(counts(&folder), Vec::from_iter(0..=51));
    }
}

#[tokio::test]
async fn a_replay_is_refused_beside_another_and_into_a_file_that_the_next_would_replace() {
    let folder = Folder::new();
    let path = folder.path("dead");
    refuse_all(vec![sale("A", 1)], path.clone()).await;
    let sales = || Pipeline::new(Replay::new(&path).source::<Sale>());
    let replacing = sales().to(jsonl::sink(folder.path("out"))).run().await;
    assert!(complaint(replacing).contains("use `append`"));
    let twice = sales().merge(sales()).collect().await;
    assert!(complaint(twice).contains("being replayed"));
    assert_eq!(sales().collect().await.unwrap(), [sale("A", 1)]);
}

#[tokio::test]
async fn a_letter_has_its_position_and_its_original_which_is_replayed_once() {
    let folder = Folder::new();
    let (input, path) = (folder.write("in", "1\n0\n3\n"), folder.path("dead"));
    let parts = Pipeline::new(jsonl::source::<u32>(input)).keep_original();
    let parts = parts
        .map(|count| vec![sale("A", 1), sale("B", count)])
        .flatten();
    let job = parts
        .then(refuse().dead_letters(DeadLetterFile::new(&path).sink()))
        .discard();
    job.checkpoint(folder.path("checkpoint"))
        .run()
        .await
        .unwrap();
    let lines = json_lines(&path);
    let last = lines
        .iter()
        .find(|it| it["item"]["unit_count"] == 3)
        .unwrap();
    assert_eq!(
        (&last["position"], &last["originals"][0]["item"]),
        (&json!(6), &json!(3))
    );

    // One of the letters of 0 says that it may have been written.
    for expected in [&[1, 3][..], &[]] {
        let mut originals = read(Replay::new(&path).originals().source::<u32>())
            .await
            .unwrap()
            .0;
        originals.sort();
        assert_eq!(originals, expected);
    }
    let items = read(Replay::new(&path).source::<Sale>()).await.unwrap().0;
    assert_eq!(items, [sale("A", 1)]);
}

#[tokio::test]
async fn a_letter_of_the_first_release_which_has_no_id_is_replayed_once_too() {
    let line = |index| {
        let item = json!({"city": "A", "unit_count": 1});
        json!({"version": 1, "node": "n", "index": index, "verdict": "permanent", "type": "Sale", "item": item})
    };
    let folder = Folder::new();
    let path = folder.write("dead", format!("{}\n{}\n", line(0), line(1)));
    for count in [2, 0] {
        assert_eq!(
            read(Replay::new(&path).source::<Sale>())
                .await
                .unwrap()
                .0
                .len(),
            count
        );
    }
}
