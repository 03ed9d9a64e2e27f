//! The header parsers read every spelling of a value, and survive any bytes.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use httpdate::fmt_http_date;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use steadline_connectors::http::header::{HeaderMap, HeaderName, HeaderValue};
use steadline_connectors::http::{next_link, wait_hint};

const NOW: u64 = 1_800_000_000;

fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// The headers in `lines`, written as on the wire.
fn headers(lines: &str) -> HeaderMap {
    let fields = lines.lines().map(|line| line.split_once(": ").unwrap());
    let parse = |(name, value): (&str, &str)| {
        let name: HeaderName = name.parse().unwrap();
        (name, HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    fields.map(parse).collect()
}

fn hint(lines: &str) -> Option<Duration> {
    wait_hint(&headers(lines), time(NOW))
}

fn quotas(left: u32, wait: u64) -> Vec<String> {
    let resets = [wait, NOW + wait, (NOW + wait) * 1000];
    let mut forms = vec![
        format!(r#"ratelimit: "a;r=0;t=9, b";r={left};t={wait};pk=:YQ==:"#),
        format!("ratelimit: \"day\";r=5;t=99999999\nratelimit: burst; t={wait}; r={left}"),
        format!("ratelimit: limit=10, remaining={left}, reset={wait}"),
    ];
    for prefix in ["ratelimit", "x-ratelimit", "x-rate-limit"] {
        forms.extend(resets.map(|it| format!("{prefix}-remaining: {left}\n{prefix}-reset: {it}")));
    }
    forms
}

const NAMES: [&str; 7] = [
    "retry-after",
    "retry-after-ms",
    "date",
    "link",
    "ratelimit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_spelling_of_a_wait_means_the_same(wait in 1..10_000_000_u64) {
        let mut forms = quotas(0, wait);
        forms.extend([
            format!("retry-after: {wait}"),
            format!("retry-after: {}", fmt_http_date(time(NOW + wait))),
            format!("retry-after-ms: {wait}000\nretry-after: 1"),
            format!("retry-after: {wait}\nratelimit: a;r=0;t=1"),
            format!("retry-after: junk\nratelimit: a;r=0;t={wait}, b;r=0;t=1"),
        ]);
        for form in forms {
            prop_assert_eq!(hint(&form), Some(Duration::from_secs(wait)), "{}", form);
        }
    }

    #[test]
    fn a_quota_with_room_asks_for_no_wait(left in 1..u32::MAX, wait in 1..10_000_000_u64) {
        for form in quotas(left, wait) {
            prop_assert_eq!(hint(&form), None, "{}", form);
        }
    }

    #[test]
    fn our_own_clock_does_not_matter_when_the_server_gives_its_date(
        server in NOW - 100_000..NOW + 100_000,
        offset in -1000..1000_i64,
    ) {
        let (date, then) = (fmt_http_date(time(server)), server.strict_add_signed(offset));
        let expected = (offset > 0).then(|| Duration::from_secs(offset.unsigned_abs()));
        for form in [
            format!("retry-after: {}", fmt_http_date(time(then))),
            format!("x-ratelimit-remaining: 0\nx-ratelimit-reset: {then}"),
        ] {
            prop_assert_eq!(hint(&format!("date: {date}\n{form}")), expected);
        }
    }

    #[test]
    fn no_value_panics_or_gives_a_wait_of_zero(
        fields in prop::collection::vec(
            (prop::sample::select(&NAMES[..]), r#"([ -~é]|[<>",;=\\.0]|[0-9]{1,30}|;r=0;t=|rel=next){0,12}"#),
            0..6,
        ),
    ) {
        let lines: String = fields.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        prop_assert_ne!(hint(&lines), Some(Duration::ZERO));
        let headers = headers(&lines);
        prop_assert!(next_link(&headers).is_none_or(|link| lines.contains(link)));
    }

    #[test]
    fn the_next_link_is_found_among_decoys(
        target in r#"[a-z/?&=,;"é]{0,20}"#,
        title in r#"([a-z ,;<>]|\\"|\\\\|; rel=next){0,8}"#,
        relation in prop::sample::select(&["rel=next", r#"rel="next""#, r#"REL = "last Next""#][..]),
        separator in prop::sample::select(&[",", " , ", "\nlink: "][..]),
    ) {
        let decoy = format!(r#"</prev?a=1,2;rel=next>; title="{title}"; rel="prev next-archive""#);
        let next = format!(r#"<{target}>;title="{title}"; {relation}"#);
        let found = headers(&format!("link: {decoy}{separator}{next}{separator}{decoy}"));
        prop_assert_eq!(next_link(&found), Some(&*target));
        let none = headers(&format!("link: {decoy}"));
        prop_assert_eq!(next_link(&none), None);
    }
}
