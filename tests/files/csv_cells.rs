//! Which text is which cell, and which cell is which field.

use std::fmt;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::support::{Sale, all_rows, rows, sale};

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn cells_are_those_that_the_csv_crate_finds(
        cells in prop::collection::vec(["[a,\"\r\n é]{0,9}", "[ab\"]{0,90}", "[a, ]{0,2}"], 1..40),
        always_quotes: bool,
        end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        // The rows then lie across the end of the first buffer.
        padding in 65_000..65_536_usize,
    ) {
        let mut text = format!("a,b,c,d{end}x,x,x,{}", "x".repeat(padding));
        for row in cells {
            text += end;
            for cell in row {
                text += &match always_quotes || cell.contains([',', '\r', '\n']) || cell.trim().starts_with('"') {
                    true => format!("\"{}\",", cell.replace('"', "\"\"")),
                    false => cell + ",",
                };
            }
            text += "z";
        }
        let mut theirs = ::csv::Reader::from_reader(text.as_bytes());
        let theirs: Vec<[String; 4]> = theirs.deserialize().map(Result::unwrap).collect();
        let ours = rows(&text, |it| it.header_line(1).keep_spaces());
        let ours = tokio::runtime::Runtime::new().unwrap().block_on(ours);
        prop_assert_eq!(ours.unwrap(), (theirs, vec![]));
    }
}

#[tokio::test]
async fn a_second_byte_order_mark_is_no_part_of_the_header() {
    let found = all_rows::<Sale>("\u{feff}\u{feff}\"city\",unit_count\nOslo,1\n").await;
    assert_eq!(found, [sale("Oslo", 1)]);
}

#[tokio::test]
async fn every_row_gives_each_field_the_column_of_its_name() {
    fn seven() -> Option<u32> {
        Some(7)
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Plain {
        #[serde(skip)]
        skipped: u32,
        first: u32,
        #[serde(default = "seven")]
        last: Option<u32>,
        second: u32,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Aliased {
        #[serde(alias = "second")]
        other: u32,
        first: u32,
    }

    let text = "second,unused,first,last\n2,0,1,3\n5,0,4,6\n8,0,9\n2,0,1,\n";
    let plain = all_rows::<Plain>(text).await;
    let plain = plain
        .iter()
        .map(|it| (it.skipped, it.first, it.second, it.last));
    assert_eq!(
        Vec::from_iter(plain),
        [
            (0, 1, 2, Some(3)),
            (0, 4, 5, Some(6)),
            (0, 9, 8, Some(7)),
            (0, 1, 2, None)
        ]
    );
    let aliased = all_rows::<Aliased>(text).await;
    let aliased = aliased.iter().map(|it| (it.first, it.other));
    assert_eq!(Vec::from_iter(aliased), [(1, 2), (4, 5), (9, 8), (1, 2)]);
}

#[tokio::test]
async fn a_type_that_takes_a_list_in_its_own_order_is_read_by_names() {
    #[derive(Debug, Default, PartialEq)]
    struct Point {
        x: u32,
        y: u32,
    }

    impl<'de> Visitor<'de> for Point {
        type Value = Self;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("struct Point")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
            while let Some((name, value)) = map.next_entry::<char, u32>()? {
                *(if name == 'x' {
                    &mut self.x
                } else {
                    &mut self.y
                }) = value;
            }
            Ok(self)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
            let (y, x) = (list.next_element()?.unwrap(), list.next_element()?.unwrap());
            Ok(Self { x, y })
        }
    }

    impl<'de> Deserialize<'de> for Point {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_struct("Point", &["x", "y"], Self::default())
        }
    }

    let found = all_rows::<Point>("x,y\n1,2\n3,4\n").await;
    assert_eq!(found, [Point { x: 1, y: 2 }, Point { x: 3, y: 4 }]);
}

#[tokio::test]
async fn a_name_in_quotes_may_have_spaces_around_it() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Pair {
        first: u32,
        second: Option<u32>,
    }

    let found = all_rows::<Pair>("\"first\" , \"second\"\n1,2\n").await;
    assert_eq!(
        found,
        [Pair {
            first: 1,
            second: Some(2)
        }]
    );
}
