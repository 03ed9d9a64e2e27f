//! Choosing packages, levels and exit codes.

use crate::project::{Project, SLEEPER, manifest};

const FETCHER: &str =
    "#[steadline::transform] async fn get(url: &str, http: &reqwest::Client) -> Result<Page> {}";

fn workspace(shared: &str, of_b: &str) -> Project {
    let root =
        format!("[workspace]\nmembers = [\"a\", \"b\"]\ndefault-members = [\"a\"]\n{shared}");
    Project::new("")
        .with("Cargo.toml", root)
        .with("a/Cargo.toml", manifest("a", ""))
        .with("a/src/lib.rs", SLEEPER)
        .with("b/Cargo.toml", manifest("b", of_b))
        .with("b/src/lib.rs", "")
        .with("b/examples/demo.rs", SLEEPER)
}

#[test]
fn packages_are_selected_as_cargo_selects_them() {
    let project = workspace("", "");
    let (a, b) = (
        "a/src/lib.rs:1 blocking_call",
        "b/examples/demo.rs:1 blocking_call",
    );
    assert_eq!(project.findings(""), [a]);
    assert_eq!(project.findings("--workspace"), [a, b]);
    assert_eq!(project.findings("-p b"), [b]);
    assert_eq!(project.findings("--manifest-path b/Cargo.toml"), [b]);
}

#[test]
fn only_errors_fail_the_check() {
    let project = Project::new(SLEEPER);
    for (args, code) in [
        ("", 0),
        ("--deny warnings", 1),
        ("--deny blocking_call", 1),
        ("--deny nested_retry", 0),
        ("--deny warnings --allow blocking_call", 0),
    ] {
        assert_eq!(project.run(&format!("check {args}")).code, code, "{args}");
    }
}

#[test]
fn a_flag_beats_the_package_which_beats_the_workspace() {
    let project = workspace(
        "[workspace.metadata.steadline]\nblocking_call = \"deny\"",
        "[package.metadata.steadline]\nblocking_call = \"allow\"",
    );
    assert_eq!(project.run("check -p a").code, 1);
    assert_eq!(project.findings("-p b").len(), 0);
    assert_eq!(project.findings("-p b --warn blocking_call").len(), 1);
    assert_eq!(project.run("check -p a --warn blocking_call").code, 0);
}

#[test]
fn what_stops_the_command_is_named_and_exits_with_2() {
    let table = "[package.metadata.steadline]\n";
    for (of_b, args, complaint) in [
        ("", "-p c", "the workspace has no package `c`; it has a, b"),
        ("", "--manifest-path nowhere/Cargo.toml", "does not exist"),
        ("", "missing.rs", "cannot read missing.rs"),
        ("", "--deny blocking_cal", "did you mean `blocking_call`?"),
        ("", "--cargo check --format sarif", "`--cargo` needs"),
        (
            &format!("{table}nested = \"deny\""),
            "-p b",
            "of `b`: there is no rule called `nested`",
        ),
        (
            &format!("{table}nested_retry = \"off\""),
            "-p b",
            "must be \"allow\", \"warn\" or \"deny\"",
        ),
    ] {
        let run = workspace("", of_b).run(&format!("check {args}"));
        assert!(
            run.code == 2 && run.stderr.contains(complaint),
            "{args}: {}",
            run.stderr
        );
    }
}

#[test]
fn features_and_versions_are_read_from_the_manifest() {
    let with_feature = "steadline = { version = \"0.1\", features = [\"reqwest\"] }";
    for (dependencies, fires) in [
        ("reqwest = \"0.13\"\nsteadline = \"0.1\"", true),
        (&format!("reqwest = \"0.13.2\"\n{with_feature}"), false),
        (&format!("reqwest = \"0.12\"\n{with_feature}"), true),
        (&format!("reqwest = \">=0.12\"\n{with_feature}"), false),
        (
            "reqwest = \"0.13\"\nsteadline = \"0.1\"\n[features]\nweb = [\"steadline/reqwest\"]",
            false,
        ),
    ] {
        let manifest = manifest(
            "app",
            &format!("[workspace]\n[dependencies]\n{dependencies}"),
        );
        let found = Project::new(FETCHER)
            .with("Cargo.toml", manifest)
            .findings("");
        assert_eq!(
            found == ["src/lib.rs:1 classifier_feature_off"],
            fires,
            "{dependencies}"
        );
        assert_eq!(found.len(), usize::from(fires));
    }
}

#[test]
fn a_missing_feature_is_reported_though_no_node_names_the_crate() {
    let source = "use sqlx::PgPool;
        #[steadline::transform]
        async fn get(id: Id, db: &Db) -> Result<Row> { db.get(id).await }";
    let project = Project::new(source).with(
        "Cargo.toml",
        manifest("app", "[workspace]\n[dependencies]\nsqlx = \"0.9\""),
    );
    assert_eq!(
        project.findings(""),
        ["src/lib.rs:1 classifier_feature_off"]
    );
}

#[test]
fn cargos_messages_are_passed_on_but_not_twice() {
    // Stands in for the macro: the same complaint, on the same line.
    let source = "#[cfg(any())] #[steadline::sink(colour)] fn f(x: u8) { drop(x) } \
        compile_error!(\"`#[sink]` has no option `colour`\");
        compile_error!(\"only rustc says this\");";
    let project = Project::new(source).with("Cargo.toml", manifest("app", "[workspace]"));
    for (format, copies) in [("human", 1), ("json", 2)] {
        let run = project.run(&format!("check --cargo check --format {format}"));
        let reports = |text| run.stdout.matches(&format!("error: {text}")).count();
        assert_eq!(
            (run.code, reports("`#[sink]` has no option")),
            (1, 1),
            "{}",
            run.stdout
        );
        assert_eq!(reports("only rustc says this"), copies, "{}", run.stdout);
    }
}
