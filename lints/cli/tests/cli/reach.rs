//! How far the command follows a call, and what it does where there are no nodes.

use crate::project::{Project, SLEEPER, manifest};

#[test]
fn calls_are_followed_into_the_libraries_of_the_workspace() {
    let dependencies =
        "[workspace]\n[dependencies]\ndisk = { package = \"app-disk\", path = \"disk\" }";
    let program = "#[steadline::sink] async fn store(row: Row) { app::save(row) }";
    let library = "pub use inner::save; mod inner { pub fn save(row: Row) { crate::put(row) } }
        fn put(row: Row) { disk::write(row) }";
    let disk =
        format!("pub fn write(row: Row) {{ std::fs::write(PATH, row).unwrap() }}\n{SLEEPER}");
    let project = Project::new(library)
        .with("Cargo.toml", manifest("app", dependencies))
        .with("src/main.rs", program)
        .with("disk/Cargo.toml", manifest("app-disk", ""))
        .with("disk/src/lib.rs", disk);

    // The node of a library that is not selected is not checked.
    assert_eq!(project.findings(""), ["src/main.rs:1 blocking_call"]);
    let shown = project.run("check").stdout;
    assert!(shown.contains("store → save → put → write"), "{shown}");
    assert!(shown.contains("disk/src/lib.rs:1"), "{shown}");
    assert_eq!(project.findings("--workspace").len(), 2);
}

#[test]
fn a_client_that_the_program_sets_up_reaches_the_node_in_its_library() {
    let node = "#[steadline::transform]
        pub async fn get(id: Id, api: &Api) -> Result<Page> { api.get(id).await }";
    let program = "fn main() {
        let layer = reqwest_retry::RetryTransientMiddleware::new_with_policy(POLICY);
        run(app::get(Api::new(layer)));
    }";
    let project = Project::new(node).with("src/main.rs", program);
    assert_eq!(project.findings(""), ["src/main.rs:3 nested_retry"]);
}

const WITHOUT_NODES: &str = r#"use reqwest::Client;
async fn get(http: &Client) -> Result<Response> { (|| http.get(URL).send()).retry(backoff()).await }
async fn twice(http: &Client) -> Result<Response> { (|| get(http)).retry(backoff()).await }
async fn pay(http: &Client) -> Result<Response> { (|| http.post(URL).send()).retry(backoff()).await }
async fn save(row: Row, db: &sqlx::PgPool) -> Result<()> { let _ = sqlx::query(SQL).bind(row).execute(db).await; Ok(()) }
async fn put(http: &Client) -> Result<()> { http.put(URL).send().await?; Ok(()) }
async fn nap() { std::thread::sleep(PAUSE) }
async fn once(http: &Client) -> Result<Response> { nap().await; http.post(URL).send().await }
#[tokio::test] async fn waits() { std::thread::sleep(PAUSE) }
"#;

#[test]
fn an_audit_needs_no_nodes() {
    let project = Project::new(WITHOUT_NODES);
    let run = project.run("audit --format github --deny warnings");
    let titles = run
        .stdout
        .lines()
        .filter_map(|line| line.split("title=").nth(1)?.split(':').next());
    assert_eq!(
        titles.collect::<Vec<_>>(),
        [
            "nested_retry",
            "retried_write",
            "swallowed_error",
            "unchecked_status",
            "blocking_call"
        ]
    );
    assert_eq!(run.code, 1);
}

#[test]
fn a_check_of_no_nodes_says_so() {
    let run = Project::new(WITHOUT_NODES).run("check");
    assert!(run.stderr.contains("found no nodes"), "{}", run.stderr);
    assert_eq!(run.code, 0);
    assert_eq!(Project::new(SLEEPER).run("check").stderr, "");
}
