use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steadline::{OnItemFailure, Pipeline, Verdict};
use steadline_connectors::csv::{self, Audience, Writer};

use crate::support::{Folder, complaint, read, sale};

async fn written(items: Value, audience: Audience, options: fn(Writer) -> Writer) -> String {
    let folder = Folder::new();
    let sink = options(Writer::new(folder.path("out.csv"), audience)).sink();
    let items = Pipeline::iter(items.as_array().unwrap().clone());
    let job = items.to(sink.on_item_failure(OnItemFailure::Skip));
    job.run().await.unwrap();
    folder.read("out.csv")
}

#[tokio::test]
async fn text_is_a_formula_only_for_a_program() {
    let items = json!([
        {"=a": "=1+1", "b": -5},
        {"=a": "\t @SUM(A1)", "b": "-5"},
        {"=a": "\",+cmd", "b": "＝1"},
    ]);
    assert_eq!(
        written(items.clone(), Audience::Spreadsheet, |it| it).await,
        "\u{feff}\"'=a\",\"b\"\r\n\"'=1+1\",-5\r\n\"'\t @SUM(A1)\",\"'-5\"\r\n\"\"\",+cmd\",\"'＝1\"\r\n"
    );
    assert_eq!(
        written(items, Audience::Program, |it| it).await,
        "=a,b\n=1+1,-5\n\"\t @SUM(A1)\",-5\n\"\"\",+cmd\",＝1\n"
    );
}

#[tokio::test]
async fn a_cell_is_only_ever_under_its_own_column() {
    let items = json!([
        [0, 0],
        {"a": [1], "z": 0},
        {"a": 1, "b": 2},
        {"b": 3},
        {"a": 4, "c": 5},
        [6, 7],
        [8],
    ]);
    assert_eq!(
        written(items, Audience::Program, |it| it).await,
        "a,b\n1,2\n,3\n6,7\n"
    );
}

#[tokio::test]
async fn columns_give_a_header_to_a_file_with_no_rows() {
    let options = |it: Writer| it.columns(["b", "a"]).delimiter(b';');
    assert_eq!(
        written(json!([]), Audience::Program, options).await,
        "b;a\n"
    );
    let one = json!([{"a": 1, "b": "x;y"}]);
    assert_eq!(
        written(one, Audience::Program, options).await,
        "b;a\n\"x;y\";1\n"
    );
}

#[tokio::test]
async fn a_delimiter_that_cannot_work_is_refused() {
    let folder = Folder::new();
    let writer = Writer::new(folder.path("out.csv"), Audience::Program).delimiter(b'"');
    let result = Pipeline::iter(vec![json!([1])])
        .to(writer.sink())
        .run()
        .await;
    assert!(complaint(result).starts_with("the `delimiter` must be"));
}

#[tokio::test]
async fn appended_rows_go_under_the_header_that_the_file_has() {
    let folder = Folder::new();
    let append = async |name, audience, items: Vec<_>| {
        let sink = csv::append(folder.path(name), audience);
        Pipeline::iter(items).to(sink).run().await.unwrap();
        folder.read(name)
    };
    append("new", Audience::Spreadsheet, vec![]).await;
    append("new", Audience::Spreadsheet, vec![sale("A", 1)]).await;
    assert_eq!(
        append("new", Audience::Spreadsheet, vec![sale("B", 2)]).await,
        "\u{feff}\"city\",\"unit_count\"\r\n\"A\",1\r\n\"B\",2\r\n"
    );
    folder.write("old", "unit_count,note,city\n1,x,A\n");
    assert_eq!(
        append("old", Audience::Program, vec![sale("B", 2)]).await,
        "unit_count,note,city\n1,x,A\n2,,B\n"
    );
}

#[tokio::test]
async fn a_file_that_rows_would_spoil_is_not_appended_to() {
    for (text, expected) in [
        ("city;unit_count\nA;1\n", "has another header"),
        ("city,price\nA,1\n", "has another header"),
        (
            "city,unit_count\nA,1",
            "ends with a row that has no line end",
        ),
    ] {
        let folder = Folder::new();
        let sink = csv::append(folder.write("out", text), Audience::Program);
        let job = Pipeline::iter([sale("B", 2)]).to(sink.on_item_failure(OnItemFailure::Skip));
        let result = job.run().await;
        assert_eq!(result.as_ref().unwrap_err().verdict(), Verdict::Fatal);
        assert!(complaint(result).starts_with(expected));
        assert_eq!(folder.read("out"), text);
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
struct Row {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    whole: Option<i64>,
    real: Option<f64>,
}

proptest! {
    #![proptest_config(Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn what_is_written_for_a_program_reads_back_the_same(
        rows in prop::collection::vec(("[a,;\t\"\r\n é\u{feff}]{0,4}", any::<Option<i64>>(), any::<Option<f64>>()), 1..30),
    ) {
        let rows: Vec<_> = rows.into_iter().map(|(text, whole, real)| Row { text, whole, real }).collect();
        let folder = Folder::new();
        let back = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let sink = csv::sink(folder.path("out.csv"), Audience::Program);
            Pipeline::iter(rows.clone()).to(sink).run().await.unwrap();
            read(csv::source::<Row>(folder.path("out.csv"))).await.unwrap()
        });
        prop_assert_eq!(back, (rows, vec![]));
    }
}
