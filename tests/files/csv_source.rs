use std::collections::BTreeMap;
use std::io::{self, Read};

use serde::Deserialize;
use serde_json::{Value, json};
use steadline::{OnItemFailure, Pipeline, RunErrorKind};
use steadline_connectors::csv::Reader;

use crate::support::{
    Folder, Outcome, Reject, Sale, chain, complaint, read, reject, rows, sale, utf16,
};

async fn sales(bytes: impl AsRef<[u8]>) -> Outcome<Sale> {
    rows(bytes, |reader| reader).await
}

const CLEAN: &str = "city,unit_count\nZürich,1\nLa Paz,20\n";

#[tokio::test]
async fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let texts = [
        CLEAN,
        "city;unit_count\nZürich;1\nLa Paz;20\n",
        "city\tunit_count\nZürich\t1\nLa Paz\t20\n",
        "\u{feff}city,unit_count\r\nZürich,1\r\nLa Paz,20",
        "city,unit_count\rZürich,1\rLa Paz,20\r",
        "Sales, by city\n\nExported,today\ncity,unit_count\nZürich,1\nLa Paz,20\n",
        "sep=;\nSales;\n;\ncity;unit_count\nZürich;1\nLa Paz;20\n",
        "\ncity,unit_count\n\nZürich,1\n  \n,\nLa Paz,20\n,\n\n",
        " Unit Count ,CITY\n1,Zürich\n20,La Paz\n",
        "city,notes,unitCount,notes\nZürich,\"a, b\",1,\nLa Paz,,20,x\n",
        "\"city\",\"unit_count\"\n\"Zürich\",\"1\"\n\"La Paz\",\"20\"\n",
        "city,unit_count\nZürich,1.000e+00\nLa Paz,2.0E1\n",
        "city,unit_count,\nZürich,1,\nLa Paz,20\n",
        "unit_count, city\n1.0, \"Zürich\"\n 20, La Paz \n",
    ];
    let marked = format!("\u{feff}{CLEAN}");
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&marked, order));
    for bytes in texts.map(Vec::from).into_iter().chain(wide) {
        let expected = (vec![sale("Zürich", 1), sale("La Paz", 20)], vec![]);
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(sales(&bytes).await.unwrap(), expected, "{text:?}");
    }
}

#[tokio::test]
async fn a_malformed_row_is_rejected_with_its_line_and_text() {
    let text = "Title\ncity,unit_count\n\"Two\nlines\",1\n\nA,many\nB,\nC\nD,1,2\n\"E\"x,1\n\
        F,99999999999\ncity,unit_count\nG,1.000\n\"say \"\"hi\"\"\",2\n5\" nail,3\nH,1.2E+9\nTotal,6\n,\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let (items, rejects) = sales(text.replace('\n', line_end)).await.unwrap();
        let first = sale(&format!("Two{line_end}lines"), 1);
        assert_eq!(items, [first, sale("say \"hi\"", 2), sale("5\" nail", 3)]);
        let number = "column `unit_count`: expected a whole number (u32)";
        let in_digits = format!("{number}, written out in 0-9 with no separators or units");
        let expected = [
            reject(6, "A,many", number),
            reject(7, "B,", &format!("{number}, but it is empty")),
            reject(8, "C", "the row should have 2 fields, and has 1"),
            reject(9, "D,1,2", "the row should have 2 fields, and has 3"),
            reject(
                10,
                "\"E\"x,1",
                "a quote in field 1 is not closed, or has text outside it",
            ),
            reject(
                11,
                "F,99999999999",
                "column `unit_count`: the number is out of range",
            ),
            reject(12, "city,unit_count", "the row repeats the header"),
            reject(
                13,
                "G,1.000",
                &format!("{in_digits}; if '.' separates thousands, set `thousands`"),
            ),
            reject(16, "H,1.2E+9", &in_digits),
            reject(
                17,
                "Total,6",
                "the last row reads as a total; if it is data, set `keep_total`",
            ),
        ];
        assert_eq!(rejects, expected);
    }
}

#[tokio::test]
async fn lines_and_text_stay_right_across_many_buffers() {
    let row = |n: u32| match n % 7 {
        0 => format!("é{n},x\r\n"),
        _ => format!("é{n},{n}\r\n"),
    };
    let text = format!(
        "\u{feff}city,unit_count\r\n{}",
        (0..90_000).map(row).collect::<String>()
    );
    let (items, rejects) = sales(utf16(&text, u16::to_le_bytes)).await.unwrap();
    let (bad, good): (Vec<u32>, _) = (0..90_000).partition(|n| n % 7 == 0);
    assert!(
        items
            .into_iter()
            .eq(good.into_iter().map(|n| sale(&format!("é{n}"), n)))
    );
    let found = rejects.into_iter().map(|Reject(line, raw, _)| (line, raw));
    assert!(
        found.eq(bad
            .into_iter()
            .map(|n| (u64::from(n) + 2, format!("é{n},x"))))
    );
}

#[tokio::test]
async fn a_stray_quote_that_runs_over_rows_fails_the_run() {
    for rest in ["2,B\n3,C", "2,B\n3,\"C\""] {
        let error = sales(format!("unit_count,city\n1,\"A\n{rest}")).await;
        assert!(chain(&error.unwrap_err()).contains("line 2: a quote in field 2 is not closed"));
    }
}

#[tokio::test]
async fn a_tuple_loses_neither_its_first_row_nor_an_unnamed_column() {
    let pairs = |text| rows::<(u32, String)>(text, |it| it);
    assert_eq!(
        pairs(",name\n0,A\n").await.unwrap().0,
        [(0, "A".to_owned())]
    );
    assert!(complaint(pairs("7,7\n8,B\n").await).starts_with("line 1 reads as data"));
}

#[tokio::test]
async fn bytes_that_are_not_text_never_reach_an_item() {
    let latin = b"city,unit_count\nZ\xfcrich,1\nOslo,2\n";
    let mut lone_surrogate = utf16(
        "\u{feff}city,unit_count\nZ?rich,1\nOslo,2\n",
        u16::to_be_bytes,
    );
    lone_surrogate[36] = 0xd8;
    for bytes in [&latin[..], &lone_surrogate] {
        let (items, rejects) = sales(bytes).await.unwrap();
        assert_eq!(items, [sale("Oslo", 2)]);
        assert!(matches!(&rejects[..], [Reject(2, _, it)] if it.contains("set `encoding`")));
    }

    let told = rows::<Sale>(latin, |it| it.encoding("windows-1252")).await;
    assert_eq!(told.unwrap().0[0], sale("Zürich", 1));
    let meant = sales("city,unit_count\n\u{fffd},1\n").await;
    assert_eq!(meant.unwrap().0, [sale("\u{fffd}", 1)]);
}

#[tokio::test]
async fn a_file_that_cannot_fit_is_refused_before_the_run_starts() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "is empty"),
        (
            b"city,price\nOslo,1\n",
            "the header has no column `unit_count`",
        ),
        (b"city\n", "the header has no column `unit_count`"),
        (
            b"Oslo,1\n",
            "no header names any of the columns `city`, `unit_count`",
        ),
        (
            b"City,CITY,unit_count\n",
            "the header has more than one column `city`",
        ),
        (b"Oslo,1\ncity,unit_count\n", "set `header_line(2)`"),
        (&utf16(CLEAN, u16::to_le_bytes), "not valid text"),
    ];
    for (bytes, expected) in cases {
        let result = sales(bytes).await;
        assert_eq!(result.as_ref().unwrap_err().kind(), RunErrorKind::Setup);
        let complaint = complaint(result);
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[tokio::test]
async fn options_settle_what_the_file_leaves_open() {
    type Case = (&'static str, fn(Reader) -> Reader, &'static str);
    let cases: [Case; 5] = [
        ("city,unit_count\nSum,1\n", Reader::keep_total, "Sum"),
        ("x,9\ncity,unit_count\nA,1\n", |it| it.header_line(2), "A"),
        ("1;A\n", |it| it.columns(["unit_count", "city"]), "A"),
        ("city|unit_count\nA,B|1\n", |it| it.delimiter(b'|'), "A,B"),
        ("city, unit_count\n A , 1\n", Reader::keep_spaces, " A "),
    ];
    for (text, options, city) in cases {
        assert_eq!(
            rows(text, options).await.unwrap(),
            (vec![sale(city, 1)], vec![])
        );
    }
}

#[derive(Debug, PartialEq, Deserialize)]
struct Mixed {
    price: f64,
    paid: bool,
    size: Option<Size>,
    #[serde(default)]
    note: String,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Size {
    Small,
}

#[tokio::test]
async fn cells_take_the_type_of_their_field_and_errors_quote_no_value() {
    let text = "price;paid;size\n1.5;TRUE;Small\n2,5;0;\n1;s3cret;\n1;1;s3cret\n1e999;1;\n";
    let mixed = |price, paid, size| {
        let note = String::new();
        Mixed {
            price,
            paid,
            size,
            note,
        }
    };
    let (items, rejects) = rows::<Mixed>(text, |it| it).await.unwrap();
    assert_eq!(items, [mixed(1.5, true, Some(Size::Small))]);
    let messages: Vec<_> = rejects.iter().map(|it| &it.2).collect();
    let expected = [
        "column `price`: expected a number, written out in 0-9 with no separators or units; if the \
         comma marks decimals, set `decimal_comma`",
        "column `paid`: expected true or false",
        "column `size`: expected one of `Small`",
        "column `price`: the number is out of range",
    ];
    assert_eq!(messages, expected);

    let (items, rejects) = rows::<Mixed>(text, Reader::decimal_comma).await.unwrap();
    assert_eq!(items, [mixed(2.5, false, None)]);
    assert_eq!(
        rejects[0].2,
        "column `price`: expected a number with no point"
    );
}

#[tokio::test]
async fn a_map_finds_its_header_by_the_shape_of_the_rows() {
    let maps = |text| rows::<BTreeMap<String, Value>>(text, |it| it);
    let found = maps("Title\nzip;n;x\n007;-2;1.5\n").await.unwrap().0;
    assert_eq!(json!(found), json!([{"zip": "007", "n": -2, "x": 1.5}]));
    let found = maps("name\na;b\nc\n").await.unwrap().0;
    assert_eq!(json!(found), json!([{"name": "a;b"}, {"name": "c"}]));
    let found = maps("name,n\nTotal,1\nShell,2\n").await.unwrap().0;
    assert_eq!(found.len(), 2);
    assert!(complaint(maps("Who,,Where\na,b,c\n1,2,3\n").await).starts_with("line 1 has gaps"));
    assert_eq!(
        complaint(maps("a,b;c\n1,2;3\n").await),
        "both ',' and ';' could be the delimiter; set `delimiter`"
    );
}

#[tokio::test]
async fn an_endless_record_is_refused() {
    let folder = Folder::new();
    let path = folder.write("in.csv", "city,unit_count\nA,1\n\"");
    let endless = Reader::new(path).through(|file| file.chain(io::repeat(b'x')));
    let error = read(endless.source::<Sale>()).await.unwrap_err();
    assert!(chain(&error).contains("line 3: a record is longer than 16777216 bytes"));

    let at_most_15 = |city| rows::<Sale>(format!("{CLEAN}{city},1\n"), |it| it.max_record(15));
    assert_eq!(at_most_15("x".repeat(13)).await.unwrap().0.len(), 3);
    assert!(complaint(at_most_15("x".repeat(14)).await).contains("raise `max_record`"));
}

struct FailingDisk;

impl Read for FailingDisk {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the disk has failed"))
    }
}

#[tokio::test]
async fn skip_takes_a_malformed_row_but_not_a_failing_disk() {
    let row = |n| format!("{},{}\n", "x".repeat(4000), if n == 3 { "?" } else { "1" });
    let text = format!(
        "city,unit_count\n{}half a ro",
        (1..500).map(row).collect::<String>()
    );
    let folder = Folder::new();
    let reader = Reader::new(folder.write("in.csv", text)).through(|file| file.chain(FailingDisk));
    let source = reader.source::<Sale>().on_item_failure(OnItemFailure::Skip);

    let error = Pipeline::new(source).collect().await.unwrap_err();
    let counts = error.report().node("in.csv").unwrap();
    assert_eq!((counts.delivered, counts.skipped), (498, 1));
    assert!(chain(&error).contains("line 501: cannot be read"));
    assert!(error.downcast_ref::<io::Error>().is_some());
}

#[tokio::test]
async fn columns_take_the_place_of_the_header_on_a_given_line() {
    let renamed = |it: Reader| it.header_line(2).columns(["city", "region"]);
    let read = rows::<(String, String)>("Stand,Mai\nOrt,Land\nBern,CH\n", renamed).await;
    assert_eq!(read.unwrap(), (vec![("Bern".into(), "CH".into())], vec![]));
}
