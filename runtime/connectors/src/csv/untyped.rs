//! Learns what a column is wanted as, where the item's type does not say.
//!
//! A decimal does not say, and serde hides the type of a flattened field. `42` may then be wanted as
//! text, and `19.90` must not pass through a float. So a row that fails is offered in other forms,
//! and the first row of each variant that fits is tried with samples in each such column. What that shows is kept,
//! so most rows are read once.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::cell::Content;
use super::de::{Column, Columns, Mismatch};
use crate::digits::long::{UNROUNDED, Watch};
use crate::refusals::{self, DECIMAL_FIRST};

/// Each costs a few readings of a row, and only a map has more columns, or an enum more variants.
/// Further columns are [sifted](sift) together.
const MAX_TRIED: usize = 256;

/// The form in which a cell is given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Offer {
    /// What it looks like.
    #[default]
    Guess,
    Text,
    /// Text, with the marks of a number as Rust writes them.
    Digits,
    /// A number, a truth value or nothing, wherever that loses no digit.
    Typed,
    /// The same, even if it does. This holds for one row.
    Rounded,
    SampleText(&'static str),
    SampleLetter(char),
    SampleFloat,
    SampleNaN,
    SampleNone,
}

/// A row with no value in a column may show less, since a variant of an enum can ignore the column.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Seen {
    #[default]
    Nothing,
    NoValue,
    Value,
    Fraction,
}

/// What is known of one column.
#[derive(Default)]
pub(super) struct Untyped {
    offer: Cell<Offer>,
    /// What it held when it was last asked for without a type, and when it was tried with samples.
    asked: Cell<Seen>,
    tried: Cell<Seen>,
    optional: Cell<bool>,
    takes_anything: Cell<bool>,
    /// See [`refusals::is_behind_text`]. Each of its rows is looked at again, for a fraction.
    is_behind_text: Cell<bool>,
    /// It names a variant of an enum, in which the other columns may have other types.
    pub(super) is_tag: Cell<bool>,
    variants: RefCell<HashSet<String>>,
}

impl Untyped {
    pub(super) fn ask(&self, value: Option<&str>, has_untried: &Cell<bool>) -> Offer {
        self.asked.set(match value {
            None => Seen::NoValue,
            Some(text) if self.tried.get() < Seen::Fraction && text.contains(['.', ',']) => {
                Seen::Fraction
            }
            Some(_) => Seen::Value,
        });
        if self.is_untried() || self.is_behind_text.get() {
            has_untried.set(true);
        }
        self.offer.get()
    }

    #[inline]
    pub(super) fn note_variant(&self, text: &str, has_untried: &Cell<bool>) {
        if self.is_new_variant(text) {
            has_untried.set(true);
        }
    }

    #[inline]
    fn is_new_variant(&self, text: &str) -> bool {
        self.is_tag.get() && {
            let variants = self.variants.borrow();
            variants.len() < MAX_TRIED && !variants.contains(text)
        }
    }

    pub(super) fn is_optional(&self) -> bool {
        self.optional.get()
    }

    pub(super) fn takes_anything(&self) -> bool {
        self.takes_anything.get()
    }

    fn is_untried(&self) -> bool {
        self.tried.get() < self.asked.get()
    }

    /// `fits` reads a row that fits as it is.
    fn try_samples(&self, fits: impl Fn() -> bool) {
        let working = self.offer.get();
        let takes = |sample| {
            self.offer.set(sample);
            fits()
        };
        let refused = |sample| refusals::count(|| takes(sample)).1;
        let (word, mut float) = (takes(Offer::SampleText("x")), false);
        if refusals::wants_tag(|| float = takes(Offer::SampleFloat)) {
            self.is_tag.set(true);
        }
        let hides_decimal = || {
            let by_float = refused(Offer::SampleFloat);
            refused(Offer::SampleText("x")) > by_float
                && refused(Offer::SampleText("1.5")) == by_float
        };
        let is_behind_text = || {
            let by_float = refused(Offer::SampleFloat);
            refusals::is_behind_text(|letter| {
                let (fits, refused) = refusals::count(|| takes(Offer::SampleLetter(letter)));
                fits && refused <= by_float
            })
        };
        self.takes_anything.set(word && float);
        self.optional
            .set(!(word && float) && takes(Offer::SampleNone));
        self.offer.set(match (word, float) {
            // A decimal in another variant still needs them.
            _ if working == Offer::Digits => working,
            (true, true) if hides_decimal() => Offer::Digits,
            (true, true) => Offer::Guess,
            (true, false) => Offer::Text,
            (false, true) if takes(Offer::SampleText("1.5")) => Offer::Digits,
            (false, _) => working,
        });
        let offer = self.offer.get();
        (self.is_behind_text).set(offer == Offer::Guess && word && is_behind_text());
        self.offer.set(offer);
        if self.asked.get() >= Seen::Value {
            self.tried.set(Seen::Fraction);
        }
    }
}

/// Finds the decimals among columns that are too many to try one by one. A float takes a NaN and a
/// decimal does not, so one reading can clear them all.
fn sift(columns: &[&Untyped], fits: &impl Fn() -> bool) {
    let takes_nan = || {
        let (_, before) = refusals::count(fits);
        let working = Vec::from_iter(columns.iter().map(|it| it.offer.replace(Offer::SampleNaN)));
        let (fits, refused) = refusals::count(fits);
        (columns.iter().zip(working)).for_each(|(it, working)| it.offer.set(working));
        fits && refused <= before
    };
    match columns {
        [] => {}
        _ if takes_nan() => {}
        [column] => column.try_samples(fits),
        _ => (columns.chunks(columns.len().div_ceil(2))).for_each(|half| sift(half, fits)),
    }
}

impl Columns {
    /// Reads a row as a `T`, and adds that to `items`. To hand it up would cost a copy at each level.
    #[inline(always)]
    pub(super) fn read<'a, T: DeserializeOwned>(
        &'a self,
        content: impl Fn(usize) -> Content<'a>,
        items: &mut Vec<T>,
    ) -> Result<(), Mismatch> {
        let long = Watch::new();
        match self.read_once(&content) {
            Ok(item) if !self.has_untried.get() && !long.has_met_any() => items.push(item),
            first => items.push(self.read_with_care(&content, first, long)?),
        }
        Ok(())
    }

    #[inline(never)]
    fn read_with_care<'a, T: DeserializeOwned>(
        &'a self,
        content: &impl Fn(usize) -> Content<'a>,
        mut read: Result<T, Mismatch>,
        long: Watch,
    ) -> Result<T, Mismatch> {
        if read.is_err() || self.has_untried.get() {
            read = self.read_again(content, read);
        }
        let refusals = || match refusals::count(|| self.read_once::<T>(content)) {
            (Ok(_), swallowed) => swallowed,
            (Err(_), _) => usize::MAX,
        };
        if read.is_ok() && long.saw_rounding(refusals) {
            read = Err(Mismatch::value(format!("expected {UNROUNDED}")));
        }
        read
    }

    fn read_again<'a, T: DeserializeOwned>(
        &'a self,
        content: &impl Fn(usize) -> Content<'a>,
        first: Result<T, Mismatch>,
    ) -> Result<T, Mismatch> {
        let untyped = self
            .list
            .iter()
            .filter(|it| it.untyped.asked.get() > Seen::Nothing);
        let before: Vec<_> = self.list.iter().map(|it| it.untyped.offer.get()).collect();
        let states = || {
            self.list
                .iter()
                .map(|it| &it.untyped)
                .zip(before.iter().copied())
        };
        if let Err(mismatch) = self.search(content, first, untyped.clone()) {
            states().for_each(|(state, before)| state.offer.set(before));
            return Err(mismatch);
        }

        for column in &self.list {
            let (state, text) = (&column.untyped, content(column.place).text());
            if state.is_new_variant(text) {
                state.variants.borrow_mut().insert(text.to_owned());
                states().for_each(|(it, _)| it.tried.set(Seen::Nothing));
            }
        }
        let fits = || self.read_once::<T>(content).is_ok();
        let (mut left, mut fractions) = (MAX_TRIED, Vec::new());
        for (state, before) in states() {
            let changed = ![before, Offer::Rounded].contains(&state.offer.get());
            let is_due = changed || state.is_untried();
            if is_due && left > 0 {
                state.try_samples(fits);
                left -= 1;
            } else if is_due
                && state.asked.get() == Seen::Fraction
                && state.offer.get() != Offer::Text
            {
                fractions.push(state);
            }
            if state.is_untried() {
                state.tried.set(state.asked.get());
            }
        }
        sift(&fractions, &fits);
        let item = self.read_once(content);
        self.has_untried.set(false);
        for (state, before) in states().filter(|(it, _)| it.offer.get() == Offer::Rounded) {
            state.offer.set(if before == Offer::Digits {
                before
            } else {
                Offer::Typed
            });
        }
        let hidden = self
            .list
            .iter()
            .filter(|it| it.untyped.is_behind_text.get());
        match hidden
            .map(|it| self.cell(it, content))
            .find(|it| it.is_fraction())
        {
            Some(cell) => Err(cell.blame(Mismatch::value(format!("expected {DECIMAL_FIRST}")))),
            None => item,
        }
    }

    /// Changes the offers until the row fits. A refusal of text shows which cell it is about, and no
    /// other does, so after any other every column starts again from text.
    fn search<'a, T: DeserializeOwned>(
        &'a self,
        content: &impl Fn(usize) -> Content<'a>,
        mut result: Result<T, Mismatch>,
        untyped: impl Iterator<Item = &'a Column> + Clone,
    ) -> Result<(), Mismatch> {
        let mut from_text = false;
        while let Err(mismatch) = result {
            let Mismatch::Value(unfit) = &mismatch else {
                return Err(mismatch);
            };
            let mut cells = untyped.clone().map(|it| self.cell(it, content));
            let refused = unfit.text.and_then(|address| match unfit.place {
                Some(place) => cells.find(|it| it.column.place == place),
                None => cells.find(|it| it.text().as_ptr().addr() == address),
            });
            match refused.map(|cell| (cell, &cell.column.untyped.offer)) {
                Some((cell, offer)) => offer.set(match offer.get() {
                    Offer::Rounded => return Err(cell.blame(mismatch)),
                    Offer::Typed | Offer::Digits => Offer::Rounded,
                    _ => Offer::Typed,
                }),
                None if from_text || untyped.clone().next().is_none() => return Err(mismatch),
                None => {
                    from_text = true;
                    let offers = untyped.clone().map(|it| &it.untyped.offer);
                    let others = offers.filter(|it| it.get() != Offer::Digits);
                    others.for_each(|offer| offer.set(Offer::Text));
                }
            }
            result = self.read_once(content);
        }
        Ok(())
    }
}
