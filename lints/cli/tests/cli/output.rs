//! What the command prints.

use std::fs;

use insta::assert_snapshot;

use crate::project::{Project, in_repository, run_in};

fn printed(fixture: &str, args: &str) -> String {
    run_in(&in_repository("tests/fixtures").join(fixture), args).stdout
}

#[test]
fn every_format() {
    for format in ["human", "json", "sarif", "github"] {
        let output = printed("shop", &format!("check --format {format}"));
        let output = output.replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), "\"VERSION\"");
        assert_snapshot!(format, output);
    }
}

#[test]
fn bad_options() {
    assert_snapshot!(printed("", "check bad_options.rs"));
}

#[test]
fn bad_signatures() {
    assert_snapshot!(printed("", "check bad_signatures.rs"));
}

#[test]
fn plan() {
    assert_snapshot!(printed("", "plan plan.rs"));
}

#[test]
fn a_plan_adds_up_each_kind_of_backoff() {
    for (retry, waits) in [
        (
            r#"retries = 5, backoff = exponential("1s", factor = 3, max = "10s")"#,
            "33s",
        ),
        (
            r#"retries = 3, backoff = exponential("1s", max = "4s")"#,
            "7s",
        ),
        (r#"retries = 6, backoff = exponential("10s")"#, "5m50s"),
        (r#"retries = 5, backoff = linear("2s", max = "7s")"#, "26s"),
        (
            r#"retries = 3600000000, backoff = constant("1s")"#,
            "1000000h",
        ),
        ("retries = 5, backoff = none", "0s"),
    ] {
        let plan = Project::new(format!(
            "#[transform(item_retry({retry}))] fn f(x: X) -> Result<Y> {{}}"
        ))
        .run("plan")
        .stdout;
        assert!(
            plan.contains(&format!("the waits alone take {waits}\n")),
            "{plan}"
        );
    }
}

#[test]
fn a_plan_of_a_malformed_node_says_so() {
    let run = Project::new("#[transform(timeout = 2)] async fn f(x: X) {}").run("plan");
    assert_eq!(run.code, 1);
    assert!(run.stderr.contains("shows 1 error"), "{}", run.stderr);
}

#[test]
fn explain_describes_a_rule_and_guesses_a_misspelt_one() {
    assert!(printed("", "explain nested_retry").starts_with("## nested_retry\n"));
    assert_eq!(
        printed("", "explain").lines().count(),
        steadline_lints::RULES.len()
    );
    let run = run_in(&in_repository(""), "explain nested_retyr");
    assert_eq!(run.code, 2);
    assert!(run.stderr.contains("did you mean `nested_retry`?"));
}

#[test]
fn the_page_of_rules_is_up_to_date() {
    let page = fs::read_to_string(in_repository("../../docs/reference/lints.md")).unwrap();
    assert!(
        page.replace("\r\n", "\n") == printed("", "explain --all"),
        "run `cargo run -p cargo-steadline -- steadline explain --all > docs/reference/lints.md`"
    );
}
