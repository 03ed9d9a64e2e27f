//! Durations and rates, as written in strings.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;
const UNITS: &[(&str, u128)] = &[
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("ns", 1),
];

/// Reads `200ms`, `1.5s` or `1m30s`. The error completes "this is not a duration: …".
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.' || c == '_';
    let mut rest = text.trim();
    if rest.starts_with('-') {
        return Err("it is negative".into());
    }
    let mut nanos = 0_u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        nanos = nanos.saturating_add(scaled(number, unit.trim())?);
        rest = tail;
        if rest.is_empty() {
            return u64::try_from(nanos)
                .map(Duration::from_nanos)
                .map_err(|_| "it is too long".into());
        }
    }
}

/// Integer arithmetic keeps `0.1s` exact.
fn scaled(number: &str, unit: &str) -> Result<u128, String> {
    let number = number.replace('_', "");
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    if whole.is_empty() || fraction.contains('.') {
        return Err("it needs a number before each unit".into());
    }
    let Some(&(_, nanos)) = UNITS.iter().find(|(name, _)| *name == unit) else {
        return Err(match unit {
            "" => "it has no unit".into(),
            _ => {
                format!("`{unit}` is not one of the units `ns`, `us`, `ms`, `s`, `m`, `h` and `d`")
            }
        });
    };
    let fraction = fraction.bytes().rev().fold(0, |sum, digit| {
        (sum + u128::from(digit - b'0') * nanos) / 10
    });
    Ok(whole
        .parse()
        .unwrap_or(u128::MAX)
        .saturating_mul(nanos)
        .saturating_add(fraction))
}

/// Reads `50/s` or `10/100ms`. The error completes "this is not a rate: …".
pub(super) fn rate(text: &str) -> Result<(u32, Duration), String> {
    let (count, period) = text
        .split_once('/')
        .ok_or("it needs a `/` before its period")?;
    let count = (count.trim().replace('_', "").parse())
        .map_err(|_| format!("it must start with a whole number, at most {}", u32::MAX))?;
    let period = period.trim();
    let one = if period.starts_with(char::is_alphabetic) {
        "1"
    } else {
        ""
    };
    Ok((count, duration(&format!("{one}{period}"))?))
}

/// `text` with the unit that it lacks, with a long unit such as `min` cut short, and with `/` for
/// `per`.
pub(super) fn corrected(text: &str) -> String {
    const LONG_UNITS: &[(&str, &str)] = &[
        ("sec", "s"),
        ("min", "m"),
        ("hour", "h"),
        ("hr", "h"),
        ("day", "d"),
        ("milli", "ms"),
        ("msec", "ms"),
        ("micro", "us"),
    ];
    let text = text.replace(" per ", "/");
    let start = text.trim_end_matches(char::is_alphabetic);
    let unit = text[start.len()..].to_lowercase();
    let short = LONG_UNITS
        .iter()
        .find(|(long, _)| unit.starts_with(long))
        .map_or(&*unit, |(_, short)| short);
    format!(
        "{}{}",
        start.trim_end(),
        if short.is_empty() { "s" } else { short }
    )
}
