//! gzip and zstd, in and out.

use std::fs;
use std::io::{Read, Write};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use steadline::{OnItemFailure, Pipeline};
use steadline_connectors::csv::{self, Audience};
use steadline_connectors::jsonl;

use crate::support::{Folder, Sale, as_lines, complaint, read, sales};

pub(crate) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    out.write_all(text.as_ref()).unwrap();
    out.finish().unwrap()
}

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = zstd::Encoder::new(Vec::new(), 1).unwrap();
    out.include_checksum(true).unwrap();
    out.write_all(text.as_ref()).unwrap();
    out.finish().unwrap()
}

/// A file's text, by its name.
pub(crate) fn unpacked(path: &std::path::Path) -> String {
    let (bytes, mut text) = (fs::read(path).unwrap(), String::new());
    let mut reader: Box<dyn Read> = match path.extension().unwrap().to_str() {
        Some("gz") => Box::new(MultiGzDecoder::new(&bytes[..])),
        Some("zst") => Box::new(zstd::Decoder::new(&bytes[..]).unwrap()),
        _ => Box::new(&bytes[..]),
    };
    reader.read_to_string(&mut text).unwrap();
    text
}

type Pack = fn(&[u8]) -> Vec<u8>;

const CODECS: [(&str, Pack); 2] = [("gzip", |it| gzip(it)), ("zstd", |it| zstd(it))];

#[tokio::test]
async fn every_member_is_read_whatever_the_name_and_wherever_they_were_cut() {
    let text = as_lines(&sales(0..300));
    for (_, pack) in CODECS {
        let mut members: Vec<_> = text.as_bytes().chunks(1001).map(pack).collect();
        members.insert(2, pack(b""));
        let folder = Folder::new();
        for path in [folder.write("in", members.concat()), folder.path("")] {
            let found = read(jsonl::source::<Sale>(path)).await.unwrap();
            assert_eq!(found, (sales(0..300), vec![]));
        }
    }
}

#[tokio::test]
async fn a_frame_to_skip_may_come_first() {
    let skipped = [0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7];
    let bytes = [&skipped[..], &zstd("city;unit count\nMalmö;0\n")].concat();
    let folder = Folder::new();
    let found = read(csv::source::<Sale>(folder.write("in.csv.zst", bytes))).await;
    assert_eq!(found.unwrap().0, sales(0..1));
}

#[tokio::test]
async fn text_that_starts_as_a_frame_does_is_text() {
    for header in ["P*", "P*M", "(", "Z"] {
        let folder = Folder::new();
        let path = folder.write(
            "in.csv.gz",
            format!("{header},city,unit_count\n1,Malmö,0\n"),
        );
        assert_eq!(
            read(csv::source::<Sale>(path)).await.unwrap().0,
            sales(0..1)
        );
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_anywhere_fails_the_run_even_under_skip() {
    for ((codec, pack), name) in CODECS.into_iter().zip(["in.gz", "in.zst"]) {
        let (whole, folder) = (pack(as_lines(&sales(0..3)).as_bytes()), Folder::new());
        for length in 0..whole.len() {
            for path in [folder.write(name, &whole[..length]), folder.path("")] {
                let source = jsonl::source::<Sale>(path).on_item_failure(OnItemFailure::Skip);
                assert_eq!(
                    complaint(Pipeline::new(source).collect().await),
                    format!("cannot be read: its {codec} stream is cut short"),
                    "at {length}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_stream_whose_checksum_is_wrong_fails_the_run() {
    for (codec, pack) in CODECS {
        let (mut bytes, folder) = (pack(as_lines(&sales(0..3)).as_bytes()), Folder::new());
        *bytes.last_mut().unwrap() ^= 1;
        assert_eq!(
            complaint(read(jsonl::source::<Sale>(folder.write("in", bytes))).await),
            format!("cannot be read: its {codec} stream is damaged")
        );
    }
}

#[tokio::test]
async fn a_sink_compresses_by_its_name() {
    let folder = Folder::new();
    for name in ["out.csv.gz", "out.csv.zst"] {
        let sink = csv::sink(folder.path(name), Audience::Program).batch(2);
        Pipeline::iter(sales(0..3)).to(sink).run().await.unwrap();
        let expected = "city,unit_count\nMalmö,0\nMalmö,1\nMalmö,2\n";
        assert_eq!(unpacked(&folder.path(name)), expected);

        let sink = jsonl::sink(folder.path(name));
        Pipeline::iter(sales(0..0)).to(sink).run().await.unwrap();
        assert_eq!(unpacked(&folder.path(name)), "");
    }
}

#[tokio::test]
async fn an_append_to_a_compressed_file_is_refused() {
    let folder = Folder::new();
    let job = Pipeline::iter(sales(0..1)).to(jsonl::append(folder.path("out.gz")));
    assert!(complaint(job.run().await).contains("use `sink`, or `Parts` with `append`"));
    assert_eq!(folder.names(), [""; 0]);
}
