//! Numbers that are too long for a decimal of 96 bits, such as `rust_decimal`'s.
//!
//! That type rounds such a fraction without a word, and serde does not say which type is waiting for
//! it. But it refuses a whole number that is too long. So a record that has such a fraction is read
//! again with whole numbers in its place: a type that takes 28 digits and refuses 30 has rounded it.

use std::cell::Cell;
use std::ops::Range;

pub(crate) const UNROUNDED: &str =
    "a number of up to 28 digits, since its decimal type would round a longer one";

const FITS: &str = "9999999999999999999999999999";
const OVERFLOWS: &str = "999999999999999999999999999999";

thread_local! {
    /// How many long fractions have been offered.
    static MET: Cell<u64> = const { Cell::new(0) };
    /// What is given for those that are met from one count up to another.
    static STAND_IN: Cell<(&str, u64, u64)> = const { Cell::new(("", 0, 0)) };
}

/// A reader passes each text through this on its way to a type.
#[inline]
pub(crate) fn offer(text: &str) -> &str {
    let may_be_long =
        || text.len() > FITS.len() || text.bytes().any(|it| matches!(it, b'e' | b'E'));
    match text.as_bytes() {
        [b'0'..=b'9' | b'-' | b'+' | b'.', ..] if may_be_long() => note(text),
        _ => text,
    }
}

#[inline(never)]
fn note(text: &str) -> &str {
    if !is_long(text) {
        return text;
    }
    let (met, (stand_in, from, to)) = (MET.replace(MET.get() + 1), STAND_IN.get());
    match (from..to).contains(&met) {
        true => stand_in,
        false => text,
    }
}

fn is_long(text: &str) -> bool {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let number = number.trim_start_matches(['-', '+']);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = whole.chars().chain(fraction.trim_end_matches('0').chars());
    let unscaled = digits.try_fold(0_u128, |sum, digit| {
        let digit = digit.to_digit(10)?.into();
        Some(sum.saturating_mul(10).saturating_add(digit))
    });
    let (Some(unscaled), Ok(_)) = (unscaled, exponent.parse::<i64>()) else {
        return false;
    };
    // A whole number that is too long is refused by the type itself.
    text.contains(['.', 'e', 'E']) && is_beyond_96_bits(unscaled, super::places(text))
}

/// For the number that has the digits of `unscaled`, and needs so many `places` after its point.
pub(crate) fn is_beyond_96_bits(unscaled: u128, places: i64) -> bool {
    unscaled >> 96 > 0 || places > FITS.len() as i64
}

/// Made before a record is read.
#[derive(Clone, Copy)]
pub(crate) struct Watch(u64);

impl Watch {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(MET.get())
    }

    #[inline]
    pub(crate) fn has_met_any(self) -> bool {
        MET.get() != self.0
    }

    /// Whether the record's type has rounded a number. `refusals` reads the record once more, and says
    /// how many errors the type made.
    #[inline]
    pub(crate) fn saw_rounding(self, mut refusals: impl FnMut() -> usize) -> bool {
        self.has_met_any() && is_any_rounded(&mut refusals)
    }
}

#[cold]
fn is_any_rounded(refusals: &mut dyn FnMut() -> usize) -> bool {
    /// Even a panic must leave no stand-in behind.
    struct Withdraw;

    impl Drop for Withdraw {
        fn drop(&mut self) {
            STAND_IN.set(("", 0, 0));
        }
    }

    let (before, usual) = (MET.get(), refusals());
    let mut untried = Vec::from_iter(Some(0..MET.get() - before));
    let mut takes = |stand_in, numbers: &Range<u64>| {
        let _withdraw = Withdraw;
        STAND_IN.set((stand_in, MET.get() + numbers.start, MET.get() + numbers.end));
        refusals() <= usual
    };
    while let Some(numbers) = untried.pop() {
        if takes(OVERFLOWS, &numbers) {
            continue;
        } else if takes(FITS, &numbers) {
            return true;
        }
        // One of them has a type with a range of its own, such as a probability.
        let middle = numbers.start.midpoint(numbers.end);
        if middle > numbers.start {
            untried.extend([numbers.start..middle, middle..numbers.end]);
        }
    }
    false
}
