//! How a file writes its numbers.

use std::borrow::Cow;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Notation {
    pub(super) decimal_comma: bool,
    pub(super) thousands: Option<char>,
}

impl Notation {
    pub(super) fn point(self) -> char {
        if self.decimal_comma { ',' } else { '.' }
    }

    /// `text` as Rust writes a number, unless its marks are out of place.
    pub(super) fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        let text = match self.thousands {
            Some(mark) => ungrouped(text.trim(), mark, self.point())?,
            None => text.trim().into(),
        };
        match self.decimal_comma {
            true if text.contains('.') => None,
            true => Some(text.replace(',', ".").into()),
            false => Some(text),
        }
    }

    /// The settings under which `text` might be a number, as the end of an error's message.
    pub(super) fn hint(self, text: &str) -> String {
        let is_number = |decimal_comma, thousands| {
            let notation = Self {
                decimal_comma,
                thousands,
            };
            (notation.plain(text)).is_some_and(|it| it.parse::<f64>().is_ok())
        };
        let mut marks = [',', '.', '\'', '’', ' ']
            .into_iter()
            .filter(|_| self.thousands.is_none());
        let grouping = marks.find(|&mark| {
            let commas = [false, true]
                .into_iter()
                .filter(|&it| mark != if it { ',' } else { '.' });
            text.contains(|it| is_mark(it, mark)) && { commas }.any(|it| is_number(it, Some(mark)))
        });
        let mut hint = String::new();
        if let Some(mark) = grouping {
            hint += &format!("; if {mark:?} separates thousands, set `thousands`");
        }
        let other_mark = grouping.or(self.thousands).filter(|&it| it != ',');
        if !self.decimal_comma && text.contains(',') && is_number(true, other_mark) {
            hint += "; if the comma marks decimals, set `decimal_comma`";
        }
        hint
    }
}

/// A space stands for every kind of space, since spreadsheets write several.
fn is_mark(letter: char, mark: char) -> bool {
    letter == mark || (letter.is_whitespace() && mark.is_whitespace())
}

/// The last group has three digits. Those before it may have two, as they do in India.
fn ungrouped(text: &str, mark: char, point: char) -> Option<Cow<'_, str>> {
    let is_mark = |letter| is_mark(letter, mark);
    if !text.contains(is_mark) {
        return Some(text.into());
    }
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let mut groups = whole.trim_start_matches(['-', '+']).split(is_mark);
    let (first, last) = (groups.next()?, groups.next_back()?);
    let in_place = (matches!(first.len(), 1..=3) && !first.starts_with('0'))
        && groups.all(|group| matches!(group.len(), 2 | 3))
        && (last.len() == 3 && !fraction.contains(is_mark));
    in_place.then(|| text.replace(is_mark, "").into())
}

/// The digits of a whole number that is written as `12.0` or `1.25e2`. Not of `1.000`, which may be
/// a thousand, nor of `1.2e9`, which a spreadsheet has rounded.
pub(super) fn whole_digits(text: &str) -> Option<String> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, Some(exponent.parse().ok()?)),
        None => (text, None),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (moved, rest) = fraction.split_at_checked(exponent.unwrap_or(0))?;
    let may_be_thousands = exponent.is_none() && rest.len() == 3;
    let is_whole = rest.bytes().all(|digit| digit == b'0') && !may_be_thousands;
    is_whole.then(|| format!("{whole}{moved}"))
}

/// Whether `float`, which was read from `text`, still has all of its digits.
pub(super) fn holds(float: f64, text: &str) -> bool {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    let decimals = number.split_once('.').map_or(0, |(_, it)| it.len());
    // Rust's formatter has a limit, which is far beyond what a float holds.
    number.len() <= f64::DIGITS as usize + 1
        || float.to_string() == text
        || (decimals < 1000
            && match exponent {
                "" => format!("{float:.decimals$}") == text,
                _ => format!("{float:.decimals$e}").starts_with(number),
            })
}
