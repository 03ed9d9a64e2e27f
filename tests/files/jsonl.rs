use std::collections::BTreeMap;
use std::io::{self, Read};

use steadline::{Pipeline, RunError, Verdict};
use steadline_connectors::jsonl::{self, Reader};

use crate::support::{Folder, Reject, Sale, complaint, read, reject, sale, utf16};

const A: &str = r#"{"city":"Zürich","unit_count":1}"#;
const B: &str = r#"{"city":"La Paz","unit_count":20}"#;

async fn sales(bytes: impl AsRef<[u8]>) -> Result<(Vec<Sale>, Vec<Reject>), RunError> {
    let folder = Folder::new();
    read(Reader::new(folder.write("in.jsonl", bytes)).source()).await
}

#[tokio::test]
async fn line_ends_marks_and_blank_lines_make_no_difference() {
    let variants = [
        format!("{A}\n{B}").into_bytes(),
        format!("\r\n{A}\r\n \t\r\n{B}\r\n\r\n").into_bytes(),
        format!("{A}\r{B}\r").into_bytes(),
        format!("\u{feff}{A}\n\u{feff}{B}\n").into_bytes(),
        utf16(&format!("\u{feff}{A}\r\n{B}\r\n"), u16::to_le_bytes),
    ];
    for bytes in variants {
        let expected = (vec![sale("Zürich", 1), sale("La Paz", 20)], vec![]);
        assert_eq!(sales(bytes).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_malformed_line_is_rejected_in_words_that_quote_no_value() {
    let bad = [
        (
            r#"{"city":"x","unit_count":"a, expected s3cret"}"#,
            "field `unit_count`: expected u32, at byte 45",
        ),
        (
            r#"{"city":"s3cret"}"#,
            "missing field `unit_count`, at byte 17",
        ),
        (
            r#"{"city":"s3"#,
            "the line ends in the middle of a value; each must be whole on its own line, with no \
             array around them",
        ),
        ("s3cret", "not JSON: expected value, at byte 1"),
    ];
    let lines: String = bad.iter().map(|(raw, _)| format!("{raw}\r\n")).collect();
    let (items, rejects) = sales(format!("\r\n{lines}{A}")).await.unwrap();
    assert_eq!(items, [sale("Zürich", 1)]);
    let expected = (2..)
        .zip(bad)
        .map(|(line, (raw, why))| reject(line, raw, why));
    assert_eq!(rejects, expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn a_nested_field_is_named_and_a_key_that_is_data_is_not() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "no line fits")]
    struct Day {
        sales: Option<Vec<Sale>>,
        by_buyer: Option<BTreeMap<String, Sale>>,
    }

    let lines = [
        &format!(r#"{{"sales":[{A},{{"city":1}}]}}"#),
        r#"{"by_buyer":{"s3cret":{"city":1}}}"#,
        r#"{"s3cret":1}"#,
    ];
    let folder = Folder::new();
    let days = jsonl::source::<Day>(folder.write("in", lines.join("\n")));
    let (_, rejects) = read(days).await.unwrap();
    let reasons = rejects.iter().map(|it| it.2.split(", at").next().unwrap());
    let expected = [
        "field `sales[1].city`: expected a string",
        "field `by_buyer`: expected a string",
        "expected `sales` or `by_buyer`",
    ];
    assert_eq!(Vec::from_iter(reasons), expected);
}

#[tokio::test]
async fn a_float_is_read_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let floats: Vec<_> = (0..1000).map(|_| random.f64() * 1e-3).collect();
    let folder = Folder::new();
    let path = folder.write(
        "in",
        floats
            .iter()
            .map(|it| format!("{it}\n"))
            .collect::<String>(),
    );
    assert_eq!(read(jsonl::source::<f64>(path)).await.unwrap().0, floats);
}

#[tokio::test]
async fn a_file_that_is_cut_short_while_it_is_read_fails_the_run() {
    let folder = Folder::new();
    let path = folder.write("in", format!("{A}\n{B}\n"));
    let reader = Reader::new(&path).through(move |file| {
        std::fs::write(&path, format!("{A}\n")).unwrap();
        file
    });
    assert_eq!(
        complaint(read(reader.source::<Sale>()).await),
        "cannot be read: the file was cut short while it was being read"
    );
}

#[tokio::test]
async fn a_panic_while_reading_is_not_the_end_of_the_file() {
    struct Panics;

    impl Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a broken adapter")
        }
    }

    let folder = Folder::new();
    let reader = Reader::new(folder.write("in", A)).through(|_| Panics);
    let error = read(reader.source::<Sale>()).await.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Fatal);
}

#[tokio::test]
async fn an_endless_line_is_refused() {
    let folder = Folder::new();
    let reader = Reader::new(folder.write("in.jsonl", "")).max_record(1000);
    let endless = reader.through(|file| file.chain(io::repeat(b' ')));
    assert!(complaint(read(endless.source::<Sale>()).await).contains("longer than 1000 bytes"));
}

#[tokio::test]
async fn a_record_appended_after_half_a_character_is_readable() {
    let folder = Folder::new();
    let path = folder.write(
        "log.jsonl",
        [B.as_bytes(), b"\n", &A.as_bytes()[..11]].concat(),
    );
    let job = Pipeline::iter(vec![sale("Oslo", 3)]).to(jsonl::append(&path));
    job.run().await.unwrap();

    let (items, rejects) = read(Reader::new(path).source::<Sale>()).await.unwrap();
    assert_eq!(items, [sale("La Paz", 20), sale("Oslo", 3)]);
    assert!(matches!(&rejects[..], [Reject(2, _, it)] if it.contains("not valid text")));
}

#[tokio::test]
async fn the_error_of_a_run_names_its_cause_and_no_value() {
    struct Indiscreet;

    impl std::io::Read for Indiscreet {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::new(
                std::io::ErrorKind::InvalidData,
                "hunter2",
            ))
        }
    }

    let folder = Folder::new();
    let path = folder.write("in", "1\n\"hunter2\"\n");
    let absent = folder.path("absent");
    let not_found = std::fs::File::open(&absent).unwrap_err();
    for (reader, output, words) in [
        (
            jsonl::Reader::new(&path),
            "out",
            "in, line 2: expected u32".to_owned(),
        ),
        (
            jsonl::Reader::new(&absent),
            "out",
            format!("absent: cannot be read: {not_found}"),
        ),
        (
            jsonl::Reader::new(&path),
            "absent/out",
            format!("out: cannot be written: {not_found}"),
        ),
        (
            jsonl::Reader::new(&path).through(|_| Indiscreet),
            "out",
            "cannot be read: invalid data".to_owned(),
        ),
    ] {
        let job = Pipeline::new(reader.source::<u32>()).to(jsonl::sink(folder.path(output)));
        let text = job.run().await.unwrap_err().to_string();
        assert!(text.contains(&words) && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn raw_json_with_line_ends_is_written_on_one_line() {
    let folder = Folder::new();
    let raw = serde_json::value::RawValue::from_string("[1,\r\n\"a\\nb\"]".to_owned());
    let job = Pipeline::iter([raw.unwrap()]).to(jsonl::sink(folder.path("out")));
    job.run().await.unwrap();
    assert_eq!(folder.read("out"), "[1,  \"a\\nb\"]\n");
}

#[tokio::test]
async fn a_struct_is_written_as_serde_json_writes_it() {
    #[derive(Clone, serde::Serialize)]
    #[serde(untagged)]
    enum Row {
        Plain {
            text: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            inner: Option<Sale>,
            größe: Option<f64>,
        },
        Escaped {
            first: u8,
            #[serde(rename = "a\"b\n")]
            second: Option<u8>,
        },
        Empty {},
    }

    let rows = [
        Row::Plain {
            text: "\",",
            inner: Some(sale("Oslo", 1)),
            größe: Some(0.5),
        },
        Row::Plain {
            text: "",
            inner: None,
            größe: None,
        },
        Row::Escaped {
            first: 1,
            second: None,
        },
        Row::Empty {},
    ];
    let folder = Folder::new();
    let sink = jsonl::sink(folder.path("out.jsonl"));
    Pipeline::iter(rows.clone()).to(sink).run().await.unwrap();
    let lines = rows.map(|it| serde_json::to_string(&it).unwrap() + "\n");
    assert_eq!(folder.read("out.jsonl"), lines.concat());
}

#[tokio::test]
async fn text_is_escaped_wherever_it_needs_to_be() {
    let mut rows = Vec::new();
    for length in 0..26 {
        for place in 0..=length {
            for mark in ['"', '\\', '\0', '\x1f', ' ', '\x7f', 'ü'] {
                let mut text = "x".repeat(length);
                text.insert(place, mark);
                rows.push(sale(&text, 1));
            }
        }
    }
    let folder = Folder::new();
    let sink = jsonl::sink(folder.path("out.jsonl"));
    Pipeline::iter(rows.clone()).to(sink).run().await.unwrap();
    let lines = rows
        .iter()
        .map(|it| serde_json::to_string(it).unwrap() + "\n");
    assert_eq!(folder.read("out.jsonl"), String::from_iter(lines));
}
