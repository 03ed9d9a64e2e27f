//! No number loses digits on its way in, and none turns into something else on its way out.

use std::collections::BTreeMap;
use std::ops::Range;

use bigdecimal::BigDecimal;
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steadline::Pipeline;
use steadline_connectors::broker::Message;
use steadline_connectors::dead_letters::DeadLetterFile;
use steadline_connectors::jsonl;

use crate::support::{Folder, all_rows, json_lines, read, rows};

const AMOUNTS: [&str; 7] = [
    "12345678901234567.89",
    "19.90",
    "0.1",
    "12345678.123456789",
    "-0.000000000000000000012",
    "123456789012345678901234",
    "7",
];

#[derive(Debug, Deserialize)]
struct Payment<N> {
    amount: N,
    rate: f64,
}

#[derive(Debug, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    payment: Payment<Decimal>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind")]
enum Tagged<N> {
    Paid(Payment<N>),
}

fn csv_payments() -> String {
    let rows = AMOUNTS.map(|it| format!("Paid,{it},0.10000000000000001,2.50\n"));
    format!("kind,amount,rate,fee\n{}", rows.concat())
}

fn json_payment(amount: &str) -> String {
    format!(r#"{{"kind":"Paid","amount": {amount},"rate":0.10000000000000001,"fee":2.50}}"#)
}

async fn all_lines<T: DeserializeOwned + Send + 'static>(text: &str) -> Vec<T> {
    let folder = Folder::new();
    let (items, rejects) = read(jsonl::source(folder.write("in", text))).await.unwrap();
    assert_eq!(rejects, []);
    items
}

async fn json_payments<T: DeserializeOwned + Send + 'static>() -> Vec<T> {
    all_lines(&AMOUNTS.map(json_payment).join("\n")).await
}

#[track_caller]
fn assert_exact(payments: impl IntoIterator<Item = Payment<Decimal>>) {
    let found = payments
        .into_iter()
        .map(|it| (it.amount.to_string(), it.rate));
    assert_eq!(
        Vec::from_iter(found),
        AMOUNTS.map(|it| (it.to_owned(), 0.1))
    );
}

#[tokio::test]
async fn a_decimal_in_a_csv_cell_has_the_digits_that_were_written() {
    assert_exact(all_rows(&csv_payments()).await);
}

#[tokio::test]
async fn a_decimal_in_json_has_the_digits_that_were_written() {
    assert_exact(json_payments().await);
    let nested = all_lines::<Vec<(f64, Option<Decimal>)>>(r#"[[1.50,1.50],[2,null],[3,"3.10"]]"#);
    assert_eq!(
        format!("{:?}", nested.await),
        "[[(1.5, Some(1.50)), (2.0, None), (3.0, Some(3.10))]]"
    );
}

#[test]
fn a_decimal_in_a_message_has_the_digits_that_were_written() {
    assert_exact(AMOUNTS.map(|it| Message::new(json_payment(it)).parse().unwrap()));
}

#[tokio::test]
async fn so_has_a_decimal_that_serde_buffers_and_its_neighbours_stay_numbers() {
    for found in [
        all_rows::<Flattened>(&csv_payments()).await,
        json_payments().await,
    ] {
        assert!(found.iter().all(|it| it.rest["fee"] == json!(2.5)));
        assert_exact(found.into_iter().map(|it| it.payment));
    }
    for found in [all_rows(&csv_payments()).await, json_payments().await] {
        assert_exact(found.into_iter().map(|Tagged::Paid(it)| it));
    }
}

#[tokio::test]
async fn so_has_a_decimal_whose_errors_are_swallowed() {
    #[derive(Deserialize)]
    struct Perhaps {
        #[serde(flatten)]
        payment: Option<Payment<Decimal>>,
    }

    for found in [all_rows(&csv_payments()).await, json_payments().await] {
        assert_exact(found.into_iter().map(|it: Perhaps| it.payment.unwrap()));
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "kind")]
enum Mixed {
    Measured { amount: f64 },
    Paid { amount: BigDecimal },
    Closed,
}

#[derive(Debug, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[tokio::test]
async fn a_key_may_be_a_float_in_one_variant_and_a_decimal_in_another() {
    let rows = [
        ("Measured", 0.5),
        ("Paid", 0.1),
        ("Closed", 0.3),
        ("Paid", 0.2),
        ("Measured", 0.7),
    ];
    let expected = rows.map(|(kind, amount)| match kind {
        "Measured" => Mixed::Measured { amount },
        "Paid" => Mixed::Paid {
            amount: amount.to_string().parse().unwrap(),
        },
        _ => Mixed::Closed,
    });
    let lines = rows.map(|(kind, it)| format!(r#"{{"amount":{it},"at":"1:\"2","kind":"{kind}"}}"#));
    let csv = rows.map(|(kind, amount)| format!("{amount},{kind}\n"));
    let (csv, json) = (format!("amount,kind\n{}", csv.concat()), lines.join("\n"));
    for found in [all_rows::<Mixed>(&csv).await, all_lines(&json).await] {
        assert_eq!(found, expected);
    }
    for found in [all_rows::<Flat<Mixed>>(&csv).await, all_lines(&json).await] {
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|it| it.inner)),
            expected
        );
    }
    let in_one = all_lines::<Vec<Mixed>>(&format!("[{}]", lines.join(","))).await;
    assert_eq!(in_one, [expected]);
}

#[tokio::test]
async fn a_decimal_is_told_from_a_float_under_the_same_key_or_in_the_same_tuple() {
    #[derive(Debug, Deserialize)]
    struct Both {
        rough: Payment<f64>,
        exact: Payment<Decimal>,
        pair: (f64, Decimal),
    }

    let payment = json_payment("19.90");
    let line = format!(r#"{{"rough":{payment},"exact":{payment},"pair":[1.50,1.50]}}"#);
    let Both { rough, exact, pair } = all_lines::<Flat<Both>>(&line).await.remove(0).inner;
    assert_eq!(
        format!("{:?}", (rough.amount, exact.amount, pair)),
        "(19.9, 19.90, (1.5, 1.50))"
    );
}

#[tokio::test]
async fn a_decimal_keeps_its_digits_among_any_number_of_floats() {
    #[derive(Deserialize)]
    struct Wide {
        #[serde(flatten)]
        payment: Payment<Decimal>,
        #[serde(flatten)]
        rest: BTreeMap<String, f64>,
    }

    for (before, after) in [(0, 400), (400, 0), (1500, 700)] {
        let names = |range: Range<u32>| range.map(|it| format!("k{it}"));
        let names = (names(0..before).chain(["amount".into(), "rate".into()]))
            .chain(names(before..before + after));
        let names = Vec::from_iter(names);
        let (mut csv, mut json) = (names.join(","), String::new());
        // The first row does not show that the column can hold a fraction.
        for amount in AMOUNTS.iter().rev() {
            let value = |name: &String| if name == "amount" { amount } else { "0.1" };
            let fields = names.iter().map(|it| format!(r#""{it}":{}"#, value(it)));
            json += &format!("{{{}}}\n", Vec::from_iter(fields).join(","));
            csv += &format!("\n{}", Vec::from_iter(names.iter().map(value)).join(","));
        }
        for found in [all_rows::<Wide>(&csv).await, all_lines(&json).await] {
            assert!(found.iter().all(|it| it.rest.len() == names.len() - 2));
            assert_exact(found.into_iter().rev().map(|it| it.payment));
        }
    }
}

#[tokio::test]
async fn so_does_each_of_a_wide_table_of_decimals() {
    let names = Vec::from_iter((0..300).map(|it| format!("k{it}")));
    let text = format!("{}\n{}\n", names.join(","), ["19.90"; 300].join(","));
    let row = all_rows::<BTreeMap<String, Decimal>>(&text).await.remove(0);
    assert_eq!(
        Vec::from_iter(row.values().map(Decimal::to_string)),
        ["19.90"; 300]
    );
}

#[tokio::test]
async fn so_does_one_in_an_array_of_untagged_variants() {
    #[derive(Debug, Deserialize)]
    #[serde(untagged)]
    #[expect(dead_code, reason = "they are read through `Debug`")]
    enum Entry {
        Paid { amount: Decimal, by: String },
        Measured { amount: f64 },
    }

    let entries = [r#"{"amount":1.50,"by":"a"},{"amount":1.50}"#; 20].join(",");
    let found = all_lines::<Vec<Entry>>(&format!("[{entries}]")).await;
    assert_eq!(format!("{found:?}").matches("1.50").count(), 20);
}

#[tokio::test]
async fn a_fraction_is_rejected_if_text_would_take_its_digits_from_a_decimal() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum TextFirst {
        Text(String),
        Amount(Decimal),
    }
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum DecimalFirst {
        Amount(Decimal),
        Text(String),
    }

    let folder = Folder::new();
    let csv = "a,b\n12345678901234567.89,1.5\n7,1.5\n19.90,1.5\nfree,1.5\n";
    let json = "[12345678901234567.89,1.5]\n[7,1.5]\n[19.90,1.5]\n[\"free\",1.5]";
    for found in [
        rows::<(TextFirst, Value)>(csv, |it| it).await,
        read(jsonl::source(folder.write("in", json))).await,
    ] {
        let (items, rejects) = found.unwrap();
        let expected = [TextFirst::Amount(7.into()), TextFirst::Text("free".into())];
        assert_eq!(items, expected.map(|it| (it, json!(1.5))));
        assert_eq!(rejects.len(), 2);
        assert!(
            rejects
                .iter()
                .all(|it| it.2.contains("its decimal before its text"))
        );
    }
    for found in [
        all_rows::<(DecimalFirst, f64)>(csv).await,
        all_lines(json).await,
    ] {
        let shown = format!("{:?}", Vec::from_iter(found.iter().map(|it| &it.0)));
        let expected = r#"[Amount(12345678901234567.89), Amount(7), Amount(19.90), Text("free")]"#;
        assert_eq!(shown, expected);
    }
}

#[tokio::test]
async fn so_has_any_other_number_that_takes_text() {
    let expected = AMOUNTS.map(|it| it.parse::<BigDecimal>().unwrap());
    for found in [all_rows(&csv_payments()).await, json_payments().await] {
        let amounts = found.into_iter().map(|it: Payment<BigDecimal>| it.amount);
        assert_eq!(Vec::from_iter(amounts), expected);
    }
    for found in [all_rows(&csv_payments()).await, json_payments().await] {
        let amounts = (found.into_iter()).map(|Tagged::<BigDecimal>::Paid(it)| it.amount);
        assert_eq!(Vec::from_iter(amounts), expected);
    }
}

#[tokio::test]
async fn a_type_that_takes_anything_is_given_a_number_as_a_number() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Text(String),
        Number(f64),
    }

    let expected = [(Either::Number(19.9), json!(19.9))];
    assert_eq!(
        all_rows::<(Either, Value)>("a,b\n19.90,19.90\n").await,
        expected
    );
    assert_eq!(
        all_lines::<(Either, Value)>("[19.90,19.90]").await,
        expected
    );
}

#[tokio::test]
async fn a_whole_number_in_json_may_have_a_point() {
    #[derive(Debug, Deserialize)]
    struct Outer {
        #[serde(flatten)]
        counts: BTreeMap<String, u32>,
    }

    assert_eq!(
        all_lines::<i64>("12.0\n-3.000\n1.25e2").await,
        [12, -3, 125]
    );
    assert_eq!(all_lines::<Outer>(r#"{"n":12.0}"#).await[0].counts["n"], 12);

    let folder = Folder::new();
    let path = folder.write("in", "12.5\n9007199254740993.0\n-1.0\n");
    let (items, rejects) = read(jsonl::source::<u64>(path)).await.unwrap();
    assert_eq!((items.len(), rejects.len()), (0, 3));
}

#[tokio::test]
async fn an_item_with_no_finite_number_fails_and_its_letter_shows_why() {
    #[derive(Serialize)]
    struct Reading(Option<u8>, Vec<f32>, f64);

    let folder = Folder::new();
    let readings = [
        Reading(None, vec![1.0], f64::NAN),
        Reading(None, vec![2.0], 0.5),
        Reading(None, vec![f32::NEG_INFINITY], f64::INFINITY),
    ];
    let letters = DeadLetterFile::new(folder.path("dead"));
    let sink = jsonl::sink(folder.path("out")).dead_letters(letters.sink());
    Pipeline::iter(readings).to(sink).run().await.unwrap();
    assert_eq!(folder.read("out"), "[null,[2.0],0.5]\n");

    let letters = json_lines(&folder.path("dead"));
    assert_eq!(letters[0]["item"], json!([null, [1.0], "NaN"]));
    assert_eq!(letters[1]["item"], json!([null, ["-inf"], "inf"]));
    assert!(letters[0]["error"].as_str().unwrap().contains("NaN"));
}

#[tokio::test]
async fn a_number_that_its_decimal_type_would_round_is_rejected() {
    async fn counts<T: DeserializeOwned + Send + 'static>(amount: &str) -> [usize; 3] {
        let folder = Folder::new();
        let lines = [amount, &format!("\"{amount}\"")].map(|it| json_payment(it) + "\n");
        let lines = read(jsonl::source::<T>(folder.write("lines", lines.concat())));
        let row = format!("kind,amount,rate,fee\nPaid,1.5,0.1,2.50\nPaid,{amount},0.1,2.50\n");
        let rows = steadline_connectors::csv::source::<T>(folder.write("rows", row));
        let (lines, rows) = (lines.await.unwrap(), read(rows).await.unwrap());
        let rejects = lines.1.iter().chain(&rows.1);
        let explained = rejects
            .filter(|it| it.2.contains("up to 28 digits"))
            .count();
        [lines.0.len(), rows.0.len() - 1, explained]
    }
    for (amount, expected) in [
        ("0.12345678901234567890123456789", [0, 0, 3]),
        ("-0.00000000000000000000000000001", [0, 0, 3]),
        ("79228162514264337593543950.3351", [0, 0, 3]),
        ("1.00000000000000000000000000001e2", [0, 0, 3]),
        ("1.5e-28", [0, 0, 3]),
        ("1.5e-27", [2, 1, 0]),
        ("79228162514264337593543950.335", [2, 1, 0]),
        ("0.1234567890123456789012345678", [2, 1, 0]),
        ("19.900000000000000000000000000000000", [2, 1, 0]),
    ] {
        assert_eq!(
            counts::<Payment<Decimal>>(amount).await,
            expected,
            "{amount}"
        );
        assert_eq!(
            counts::<Tagged<Decimal>>(amount).await,
            expected,
            "{amount}"
        );
        assert_eq!(counts::<Flattened>(amount).await, expected, "{amount}");
        assert_eq!(counts::<Payment<BigDecimal>>(amount).await, [2, 1, 0]);
        assert_eq!(counts::<Tagged<BigDecimal>>(amount).await, [2, 1, 0]);
    }
}

#[tokio::test]
async fn a_type_with_a_range_of_its_own_neither_counts_as_rounding_nor_hides_it() {
    #[derive(Deserialize)]
    #[serde(try_from = "BigDecimal")]
    struct Share;

    impl TryFrom<BigDecimal> for Share {
        type Error = &'static str;

        fn try_from(share: BigDecimal) -> Result<Self, &'static str> {
            (share <= 1).then_some(Self).ok_or("too large")
        }
    }
    let (long, folder) = (format!("0.{}", "3".repeat(40)), Folder::new());
    let lines = folder.write("in", format!("[{long}, 1.5]\n[{long}, {long}]\n"));
    let (items, rejects) = read(jsonl::source::<(Share, Decimal)>(lines))
        .await
        .unwrap();
    assert_eq!((items.len(), rejects.len()), (1, 1));
    assert_eq!(items[0].1.to_string(), "1.5");
}
