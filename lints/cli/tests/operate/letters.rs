//! `letters`, and marks on them.

use std::fs;

use anyhow::anyhow;
use serde_json::{Value, json};
use steadline::{DeadLetter, Failure, Pipeline, Verdict, sink};
use steadline_connectors::dead_letters::{DeadLetterFile, Replay};

use crate::command::Operator;

fn letter(item: u64, node: &str, verdict: Verdict, error: &str) -> DeadLetter<u64> {
    let mut letter = DeadLetter::new(item, Failure::new(anyhow!("{error}")));
    (letter.node, letter.verdict) = (node.to_owned(), verdict);
    letter
}

/// Items 1 to 4 are bad, and 5 to 7 are in doubt. Two letters are written twice.
pub(crate) fn samples() -> Vec<DeadLetter<u64>> {
    let bad = |item, error| letter(item, "price", Verdict::Permanent, error);
    let lost = |item| letter(item, "pay", Verdict::Unknown, "the connection was lost");
    let mut letters = vec![
        bad(1, "line 17: no order 9f2c41aa-beef-8f43-a1c7-5e2f6b8d9a10"),
        bad(
            2,
            "line 2048: no order 0b7c1a52-9d0e-8f43-abcd-5e2f6b8d9a10",
        ),
        bad(3, "HTTP 404"),
        bad(4, "HTTP 422"),
    ];
    letters.extend([5, 6, 7].map(lost));
    let mut before_the_doubt = letters[6].clone();
    before_the_doubt.verdict = Verdict::Permanent;
    letters.insert(0, before_the_doubt);
    letters.push(letters[1].clone());
    letters
}

fn items(shown: &[Value]) -> Vec<u64> {
    let mut items = Vec::from_iter(
        shown
            .iter()
            .map(|it| it["letter"]["item"].as_u64().unwrap()),
    );
    items.sort_unstable();
    items
}

/// `replay` is told whether to include what is unknown.
pub(crate) async fn sum_up_mark_and_replay(
    operator: &Operator,
    replay: impl AsyncFn(bool) -> Vec<u64>,
) {
    let group = |node, verdict, reason, letters| json!({"node": node, "verdict": verdict, "reason": reason, "letters": letters, "left": letters, "replies": []});
    let groups = [
        group("pay", "unknown", "the connection was lost", 3),
        group("price", "permanent", "line #: no order #", 2),
        group("price", "permanent", "HTTP 404", 1),
        group("price", "permanent", "HTTP 422", 1),
    ];
    let states = json!({"waiting": 4, "in_doubt": 3, "replayed": 0, "applied": 0});
    let summary = json!({"letters": 7, "states": states, "groups": groups});
    assert_eq!(operator.json("letters job"), [summary]);
    let chosen = |filter: &str| operator.json(&format!("letters job --show {filter}"));
    assert_eq!(items(&chosen("--node price --reason http")), [3, 4]);
    assert_eq!(items(&chosen("--verdict unknown")), [5, 6, 7]);

    let all = chosen("");
    let id = |item| {
        all.iter().find(|it| it["letter"]["item"] == item).unwrap()["id"]
            .as_str()
            .unwrap()
    };
    let mark = |outcome, item| format!("mark job {outcome} {}", id(item));
    operator.says(&mark("applied", 1), 2, "no write in doubt");
    operator.says(&mark("not-applied", 5), 0, "will send");
    // The later mark stands.
    operator.says(&mark("applied", 5), 0, "will not send");
    operator.says(&mark("not-applied", 6), 0, "1 letter");
    assert_eq!(replay(false).await, [1, 2, 3, 4, 6]);
    operator.says(&mark("applied", 6), 2, "has been replayed already");
    assert_eq!(items(&chosen("--left")), [7]);
    assert_eq!(replay(true).await, [7]);
    operator.says(
        "letters job",
        0,
        "7 letters: 6 replayed, 1 marked as applied",
    );
}

async fn write(operator: &Operator, letters: Vec<DeadLetter<u64>>) {
    let file = DeadLetterFile::new(operator.path("job"));
    Pipeline::iter(letters).to(file.sink()).await.unwrap();
}

#[tokio::test]
async fn letters_in_a_file_are_summed_up_marked_and_replayed() {
    let operator = Operator::new();
    write(&operator, samples()).await;
    sum_up_mark_and_replay(&operator, async |all| {
        let replay = Replay::new(operator.path("job"));
        let replay = if all {
            replay.include_unknown()
        } else {
            replay
        };
        Pipeline::new(replay.source()).collect().await.unwrap()
    })
    .await;
}

#[sink]
fn up_to(item: u64, last: u64) -> anyhow::Result<()> {
    anyhow::ensure!(item <= last);
    Ok(())
}

#[tokio::test]
async fn a_letter_that_is_marked_between_two_runs_of_a_replay_is_left_for_the_next_replay() {
    let operator = Operator::new();
    let verdicts = (1..).zip([Verdict::Unknown, Verdict::Permanent, Verdict::Permanent]);
    write(
        &operator,
        verdicts
            .map(|(item, it)| letter(item, "pay", it, "no"))
            .collect(),
    )
    .await;
    let replay = || Pipeline::new(Replay::new(operator.path("job")).source::<u64>());
    let run = |last| replay().to(up_to(last)).checkpoint(operator.path("replay"));
    run(2).await.unwrap_err();
    let id = operator.json("letters job --show")[0]["id"].take();
    operator.says(
        &format!("mark job not-applied {}", id.as_str().unwrap()),
        0,
        "1 letter",
    );
    run(3).await.unwrap();
    assert_eq!(replay().collect().await.unwrap(), [1]);
}

/// As the first release wrote them, with no id.
const FIRST: &str = r#"{"version":1,"time":"2027-01-02T08:00:00.000Z","node":"price","index":41,"attempts":4,"verdict":"unknown","error":"timed out after 2s","type":"u64","item":42}"#;

#[tokio::test]
async fn a_letter_of_the_first_release_can_be_marked_however_its_file_was_saved_since() {
    let operator = Operator::new();
    fs::write(operator.path("job"), format!("{FIRST}\n")).unwrap();
    let shown = operator.json("letters job --show").remove(0);
    assert_eq!(shown["state"], "in_doubt");
    fs::write(operator.path("job"), format!("\u{feff}\r\n{FIRST}\r\n\r\n")).unwrap();
    operator.says(
        &format!("mark job not-applied {}", shown["id"].as_str().unwrap()),
        0,
        "1 letter",
    );
    let replay = Replay::new(operator.path("job"));
    assert_eq!(
        Pipeline::new(replay.source::<u64>())
            .collect()
            .await
            .unwrap(),
        [42]
    );
}

#[test]
fn damage_is_reported_and_the_rest_is_shown() {
    let operator = Operator::new();
    operator.says("letters job", 2, "job: cannot be read");
    let later = FIRST.replace("\"version\":1", "\"version\":2");
    for (text, code, words) in [
        (String::new(), 0, "0 letters"),
        (
            format!("{FIRST}\n{}", &FIRST[..40]),
            1,
            "1 letter: 1 in doubt\nwarning: 1 line of job cannot be read; the first is line 2",
        ),
        (later, 2, "line 1: the letter has version 2"),
        (
            "account,cents\n".to_owned(),
            2,
            "job has no dead letters: line 1",
        ),
    ] {
        fs::write(operator.path("job"), text).unwrap();
        operator.says("letters job", code, words);
    }
}

#[test]
fn stored_text_cannot_act_on_a_terminal() {
    let operator = Operator::new();
    let active = "\u{1b}]0;title\u{7}\u{9b}2J\r\n\u{202e}\u{7f}";
    let mut letter: Value = FIRST.parse().unwrap();
    for field in ["time", "node", "verdict", "error", "reply", "key", "item"] {
        letter[field] = active.into();
    }
    fs::write(
        operator.path("job"),
        letter.to_string().replacen(':', ":\t", 1),
    )
    .unwrap();
    for flags in ["", "--show", "--format json", "--show --format json"] {
        let (code, printed) = operator.run(&format!("letters job {flags}"));
        let is_plain = |it: char| matches!(it, ' '..='~' | '\n' | '×');
        assert!(
            code == 0 && printed.contains("title") && printed.chars().all(is_plain),
            "{printed:?}"
        );
    }
    assert_eq!(operator.json("letters job --show")[0]["letter"], letter);
}

#[cfg(not(feature = "postgres"))]
#[test]
fn a_build_without_postgres_says_how_to_get_it() {
    Operator::new().says(
        "status job --postgres host=127.0.0.1",
        2,
        "--features postgres",
    );
}
