//! Rows that are ragged, ambiguous or written in another program's dialect.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::{Value, json};
use steadline::Pipeline;
use steadline_connectors::csv::{self, Reader};
use steadline_connectors::jsonl;

use crate::support::{Folder, Sale, all_rows, complaint, rows, sale};

#[derive(Debug, PartialEq, Deserialize)]
struct Noted {
    id: u32,
    #[serde(default)]
    count: u32,
    note: Option<String>,
}

fn noted(id: u32, count: u32, note: Option<&str>) -> Noted {
    let note = note.map(str::to_owned);
    Noted { id, count, note }
}

#[tokio::test]
async fn a_row_may_end_with_a_delimiter() {
    let found = all_rows::<Sale>("city,unit_count\nOslo,1,\nBern,2\n").await;
    assert_eq!(found, [sale("Oslo", 1), sale("Bern", 2)]);

    // Here the extra cell is more likely the work of a comma that should have been in quotes.
    let text = "name,note\nAda,\nSmith, John,\n";
    let (items, rejects) = rows::<(String, String)>(text, |it| it).await.unwrap();
    assert_eq!((items.len(), rejects[0].0), (1, 3));
}

#[tokio::test]
async fn a_row_may_leave_out_last_cells_that_are_optional() {
    let found = all_rows::<Noted>("id,count,note,other\n1,2,a\n3,4\n5").await;
    assert_eq!(
        found,
        [noted(1, 2, Some("a")), noted(3, 4, None), noted(5, 0, None)]
    );
    let found = all_rows::<(u32, Option<u32>)>("a,b\n1,2\n3\n").await;
    assert_eq!(found, [(1, Some(2)), (3, None)]);
}

#[tokio::test]
async fn a_file_that_was_cut_short_or_has_a_footer_gives_no_false_row() {
    let (items, rejects) = rows::<Noted>("id,count,note\n1,25,\n2,2", |it| it)
        .await
        .unwrap();
    assert_eq!(items, [noted(1, 25, None)]);
    assert_eq!(rejects[0].2, "the row should have 3 fields, and has 2");

    let text = "name,note\nLa Paz\n```\n# end\nSource: us\nCounted by us\n";
    let (items, rejects) = rows::<(String, Option<String>)>(text, |it| it)
        .await
        .unwrap();
    assert_eq!((items, rejects.len()), (vec![("La Paz".into(), None)], 4));

    let text = "a,b\n1,TRUE\nEnd\n";
    let (items, rejects) = rows::<BTreeMap<String, Value>>(text, |it| it)
        .await
        .unwrap();
    assert_eq!(
        (json!(items), rejects.len()),
        (json!([{"a": 1, "b": true}]), 1)
    );
}

#[tokio::test]
async fn a_flattened_field_takes_its_cell_as_any_other_would() {
    #[derive(Debug, Deserialize)]
    struct Outer<T> {
        #[serde(flatten)]
        inner: T,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Address {
        zip: String,
        floor: Option<u32>,
        house: Option<String>,
        lift: bool,
    }

    let found = all_rows::<Outer<BTreeMap<String, String>>>("a,b\nx,true\n42,1.50\n").await;
    assert_eq!(
        json!([&found[0].inner, &found[1].inner]),
        json!([{"a": "x", "b": "true"}, {"a": "42", "b": "1.50"}])
    );

    let text = "zip,floor,house,lift\n42,42,42,TRUE\n007,,,false\nB1,007,2a,true\n1,x,1,true\n";
    let (found, rejects) = rows::<Outer<Address>>(text, |it| it).await.unwrap();
    let address = |zip: &str, floor, house: Option<&str>, lift| Address {
        zip: zip.to_owned(),
        floor,
        house: house.map(str::to_owned),
        lift,
    };
    let expected = [
        address("42", Some(42), Some("42"), true),
        address("007", None, None, false),
        address("B1", Some(7), Some("2a"), true),
    ];
    assert_eq!(
        Vec::from_iter(found.into_iter().map(|it| it.inner)),
        expected
    );
    assert_eq!(rejects[0].2, "column `floor`: expected u32");
}

const INCHES: &str = "id\tnote\n1\t\"big\n2\tplain\n3\t12\"\n";

#[tokio::test]
async fn quotes_that_would_join_whole_rows_of_tsv_are_not_guessed_at() {
    let complaint = complaint(rows::<Noted>(INCHES, |it| it).await);
    assert!(complaint.contains("`quoting(false)`"), "{complaint}");

    let notes = async |options| {
        let (items, rejects) = rows::<Noted>(INCHES, options).await.unwrap();
        assert_eq!(rejects, []);
        Vec::from_iter(items.into_iter().flat_map(|it| it.note))
    };
    assert_eq!(
        notes(|it| it.quoting(false)).await,
        ["\"big", "plain", "12\""]
    );
    assert_eq!(notes(|it| it.quoting(true)).await, ["big\n2\tplain\n3\t12"]);

    let found = all_rows::<Noted>("id\tnote\n1\t\"two\nlines\"\n").await;
    assert_eq!(found, [noted(1, 0, Some("two\nlines"))]);
}

const SUMMARIES: [&str; 2] = [
    "Rows,2\nMade,today\na,b,c,d\n1,2,3,4\n5,6,7,8\n",
    "Rows,2,,\n,,,\na,b,c,d\n1,2,3,4\n5,6,7,8\n",
];

#[tokio::test]
async fn a_summary_above_the_table_is_not_taken_for_the_header_of_a_map() {
    for text in SUMMARIES {
        let complaint = complaint(rows::<BTreeMap<String, String>>(text, |it| it).await);
        assert!(complaint.contains("`header_line(3)`"), "{complaint}");
        let told = rows::<BTreeMap<String, u32>>(text, |it| it.header_line(3)).await;
        assert_eq!(told.unwrap().0[1]["d"], 8);
    }
}

#[tokio::test]
async fn rows_that_are_passed_over_are_counted() {
    for text in ["a,b\n1,2\n,\n\n3,4\n,\n", "a\r\n1\r\n\r\n3\r\n\r\n"] {
        let folder = Folder::new();
        let source = csv::source::<BTreeMap<String, u32>>(folder.write("in", text));
        let job = Pipeline::new(source).to(jsonl::sink(folder.path("out")));
        let report = job.run().await.unwrap();
        let counts = report.node("in").unwrap();
        assert_eq!((counts.read, counts.delivered, counts.skipped), (4, 2, 2));
    }
}

#[tokio::test]
async fn a_rejected_row_keeps_its_bytes() {
    let (_, rejects) = rows::<Sale>(b"city,unit_count\nZ\xfcrich\\\xe9\xa0,1\n", |it| it)
        .await
        .unwrap();
    assert_eq!(rejects[0].1, r"Z\xFCrich\\\xE9\xA0,1");
}

#[tokio::test]
async fn an_error_names_the_setting_that_would_read_the_cell() {
    let text = "n,x\nNA,1\n\\N,1\n1,\"1,250.75\"\n\"1,250\",1\n";
    let (_, rejects) = rows::<(Option<u32>, f64)>(text, |it| it).await.unwrap();
    assert_eq!(rejects.len(), 4);
    for (reject, setting) in rejects
        .iter()
        .zip(["missing", "missing", "thousands", "thousands"])
    {
        assert!(reject.2.contains(&format!("`{setting}`")), "{reject:?}");
    }
}

#[tokio::test]
async fn psql_tells_null_from_empty_text_and_loses_no_row() {
    type Pair = (Option<String>, Option<String>);
    let found = rows::<Pair>("a,b\n,\n\"\",\n x ,\"\"\nTotal,1\n", Reader::psql)
        .await
        .unwrap();
    assert_eq!(
        (json!(found.0), found.1),
        (
            json!([[null, null], ["", null], [" x ", ""], ["Total", "1"]]),
            vec![]
        )
    );

    for line_end in ["\n", "\r\n"] {
        let text = "a\n\n\"x\n\ny\"\n\n\n\"\"\n\n".replace('\n', line_end);
        let (found, _) = rows::<(Option<String>,)>(&text, Reader::psql)
            .await
            .unwrap();
        let long = "x\n\ny".replace('\n', line_end);
        assert_eq!(
            json!(found),
            json!([[null], [long], [null], [null], [""], [null]])
        );

        let (_, rejects) = rows::<(String,)>(&text, Reader::psql).await.unwrap();
        assert!(rejects.iter().map(|it| it.0).eq([2, 6, 7, 9]));
    }
}

#[tokio::test]
async fn a_mark_for_a_missing_value_is_none_and_never_text_or_a_number() {
    let text = "n,name,m\nNA,\\N,1\n-999,\"NA\",2\n1,a,-999\n";
    let marked = |it: Reader| it.missing(["NA", "\\N", "-999"]);
    let (items, rejects) = rows::<(Option<i32>, Option<String>, i32)>(text, marked)
        .await
        .unwrap();
    assert_eq!(items, [(None, None, 1), (None, Some("NA".into()), 2)]);
    assert_eq!(
        rejects[0].2,
        "column `m`: the value is missing, and the field is not an `Option`"
    );
}

#[tokio::test]
async fn thousands_are_read_only_where_they_are_in_place() {
    type Numbers = (i32, f64, Decimal);
    type Case = (&'static str, &'static str, fn(Reader) -> Reader);
    let cases: [Case; 3] = [
        ("-1,250;1,250.75;12,34,567.80", "1;1;1,25", |it| {
            it.thousands(',')
        }),
        ("-1.250;1.250,75;1.234.567,80", "1;0.125;1", |it| {
            it.thousands('.').decimal_comma()
        }),
        (
            "-1 250;1\u{a0}250,75;1\u{202f}234\u{202f}567,80",
            "1;1;1.250",
            |it| it.decimal_comma().thousands(' '),
        ),
    ];
    for (good, bad, options) in cases {
        let (items, rejects) = rows::<Numbers>(format!("a;b;c\n{bad}\n{good}\n{bad}\n"), options)
            .await
            .unwrap();
        assert_eq!(format!("{items:?}"), "[(-1250, 1250.75, 1234567.80)]");
        assert_eq!(rejects.len(), 2);
    }
    let same = rows::<Numbers>("a;b;c\n", |it| it.thousands('.')).await;
    assert!(complaint(same).starts_with("`thousands` is the same as the decimal mark"));
}

type Loose = BTreeMap<String, Value>;

#[tokio::test]
async fn a_row_of_units_is_not_an_item_even_if_the_type_would_take_it() {
    let table =
        |units| format!("city,price,weight\r\n{units}\r\nOslo,1.5,2\r\nBern,,3\r\nRom,2,4\r\n");
    for units in [",EUR,", "name,EUR,kg"] {
        let (items, rejects) = rows::<Loose>(table(units), |it| it).await.unwrap();
        assert_eq!((items.len(), &*rejects[0].1), (3, units));
        assert!(rejects[0].2.contains("`header_line(1)`"), "{rejects:?}");
        let told = rows::<Loose>(table(units), |it| it.header_line(1)).await;
        assert_eq!(told.unwrap().0.len(), 4);
    }
    for data in ["Nice,n/a,NULL", "Nice,unknown,", "Nice,free,1"] {
        assert_eq!(all_rows::<Loose>(&table(data)).await.len(), 4);
    }
}

#[tokio::test]
async fn a_first_row_with_an_amount_is_not_taken_for_the_header_of_a_map() {
    let complaint = complaint(rows::<Loose>("Oslo,1.5\nBern,2\n", |it| it).await);
    assert!(complaint.starts_with("line 1 reads as data"), "{complaint}");
    let years = all_rows::<Loose>("city,2023,2024\nOslo,1,2\n").await;
    assert_eq!(
        json!(years),
        json!([{"city": "Oslo", "2023": 1, "2024": 2}])
    );
}
