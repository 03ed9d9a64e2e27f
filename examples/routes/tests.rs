use std::fs;
use std::future::pending;
use std::path::Path;

use serde_json::{Value, json};
use steadline::Report;
use tokio::time::{Duration, sleep};

use crate::flags::Files;
use crate::{GRACE, job};

async fn run(files: &Files, stop: impl Future) -> anyhow::Result<Report> {
    Ok(job(files).await?.run_until(stop, GRACE).await?)
}

fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|it| it.parse().unwrap()).collect()
}

fn given(routes: &str, folder: &Path) -> Files {
    let inputs = (folder.join("routes.csv"), folder.join("airports.csv"));
    fs::write(&inputs.0, routes).unwrap();
    fs::write(
        &inputs.1,
        "iata,latitude,longitude\nN,90,0\nA&B,0,30\nW,0,-150\n",
    )
    .unwrap();
    Files::new(Some(inputs), folder).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_row_of_the_sample_is_measured_in_order_or_rejected_once_across_a_stop() {
    let folder = tempfile::tempdir().unwrap();
    let files = Files::new(None, folder.path()).unwrap();
    let some_are_written = async {
        let partial = files.measured.with_added_extension("partial");
        while !partial.metadata().is_ok_and(|it| it.len() > 0) {
            sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(run(&files, some_are_written).await.unwrap().stopped());
    assert!(!files.measured.exists());
    let resumed = run(&files, pending::<()>()).await.unwrap();
    assert!(resumed.node("measure").unwrap().read < 9900);

    let input = fs::read_to_string(&files.routes).unwrap();
    let is_good = |row: &&str| !row.contains("ZZZ") && !row.contains("many");
    let as_row = |it: &Value| format!("{},{},{}", it["origin"], it["destination"], it["count"]);
    let measured = lines(&files.measured);
    let rows = measured.iter().map(|it| as_row(it).replace('"', ""));
    assert!(rows.eq(input.lines().skip(1).filter(is_good)));

    let mut rejected = lines(&files.rejected);
    rejected.sort_by_key(|letter| letter["index"].as_u64());
    assert_eq!(
        rejected.iter().map(|it| &it["item"]).collect::<Vec<_>>(),
        [
            &json!({"origin": "QAA", "destination": "ZZZ", "count": 12}),
            &json!("QAB,QAC,many"),
            &json!({"origin": "ZZZ", "destination": "QAA", "count": 15}),
        ]
    );
}

#[tokio::test]
async fn distances_follow_the_great_circle() {
    let folder = tempfile::tempdir().unwrap();
    let files = given(
        "origin,destination,count\nN,A&B,1\nA&B,W,1\nW,W,1\n",
        folder.path(),
    );
    run(&files, pending::<()>()).await.unwrap();

    let km = |line: &Value| line["km"].as_f64().unwrap().round();
    let distances: Vec<_> = lines(&files.measured).iter().map(km).collect();
    assert_eq!(distances, [10_008.0, 20_015.0, 0.0]);
}

#[tokio::test]
async fn a_missing_column_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let files = given("origin,count\nN,1\n", folder.path());
    let error = format!("{:#}", run(&files, pending::<()>()).await.unwrap_err());
    assert!(error.contains("no column `destination`"), "{error}");
    assert!(!files.measured.exists());
}
