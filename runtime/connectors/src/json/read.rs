//! Reads a value, more than once if that is what it takes to keep its digits.
//!
//! For a flattened field, or a tagged or untagged enum, serde first reads into a buffer that holds
//! a fraction as an `f64`, and so hides which type is waiting for it. So the whole value is tried with
//! the fractions of each field as text. A type that takes their digits, and would not take a word in
//! their place, is a decimal. A field that has shown no decimal is tried again only for a number that
//! `f64` would change.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::HashMap;
use std::iter;

use serde::{Deserialize, de};
use serde_json::Deserializer;
use serde_json::de::Read;
use serde_path_to_error::Track;

use super::Misread;
use super::counted::plain;
use super::exact::{Exact, Offer, Pass};
use super::field::shown_path;
use super::places::{Number, fractions};
use crate::refusals;

/// Each group of numbers costs two more passes, so any further groups are tried as one.
const MAX_GROUPS: usize = 32;
/// How many more groups may come of splitting those that could hold both floats and decimals.
const MAX_SPLITS: usize = 256;
/// A type with more keys than this has a map, whose further keys are taken to be like the others.
const MAX_KEYS: usize = 1024;

/// What has been learnt of one type.
#[derive(Default)]
struct Known {
    /// For each key that has held a string, whether that names a variant.
    tags: HashMap<Box<[u8]>, bool>,
    /// For each field, the paths at which no decimal has been waiting.
    plain: HashMap<u64, Vec<u64>>,
    has_decimal: bool,
}

thread_local! {
    /// By the type's name.
    static KNOWN: RefCell<HashMap<&'static str, Known>> = RefCell::default();
}

/// `work` must not read, since a type's own code may come back here.
fn known<T, U>(work: impl FnOnce(&mut Known) -> U) -> U {
    KNOWN.with_borrow_mut(|types| work(types.entry(type_name::<T>()).or_default()))
}

impl Known {
    fn is_tag(&self, key: &[u8]) -> Option<bool> {
        (self.tags.get(key).copied()).or((self.tags.len() >= MAX_KEYS).then_some(false))
    }

    fn is_plain(&self, number: &Number<'_>) -> bool {
        match self.plain.get(&number.field) {
            Some(paths) if paths.contains(&number.path) => true,
            Some(paths) => paths.len() == MAX_GROUPS && !self.has_decimal,
            None => self.plain.len() == MAX_KEYS && !self.has_decimal,
        }
    }

    fn note_plain(&mut self, number: &Number<'_>) {
        if self.plain.len() < MAX_KEYS || self.plain.contains_key(&number.field) {
            let paths = self.plain.entry(number.field).or_default();
            if paths.len() < MAX_GROUPS && !paths.contains(&number.path) {
                paths.push(number.path);
            }
        }
    }
}

/// `open` starts on `text` again each time that it is called.
#[inline]
pub(crate) fn read<'a, T: Deserialize<'a>, R: Read<'a>>(
    text: &'a [u8],
    open: impl Fn() -> Deserializer<R>,
) -> Result<T, Misread> {
    let mut pass = Pass::default();
    match attempt(&open, &mut pass) {
        Ok((value, _)) if pass.floats().is_empty() => Ok(value),
        first => read_again(text, &open, pass, first),
    }
}

/// The value, and how many errors its type swallowed.
#[inline]
fn attempt<'a, T: Deserialize<'a>, R: Read<'a>>(
    open: &impl Fn() -> Deserializer<R>,
    pass: &mut Pass,
) -> serde_json::Result<(T, usize)> {
    loop {
        let mut json = open();
        let (value, swallowed) = refusals::count(|| T::deserialize(Exact::new(&mut json, pass)));
        if pass.end() {
            return plain(value).and_then(|value| json.end().map(|()| (value, swallowed)));
        }
    }
}

#[inline(never)]
fn read_again<'a, T: Deserialize<'a>, R: Read<'a>>(
    text: &'a [u8],
    open: &impl Fn() -> Deserializer<R>,
    mut pass: Pass,
    mut result: serde_json::Result<(T, usize)>,
) -> Result<T, Misread> {
    if result.is_err() && !pass.floats().is_empty() {
        pass.offer_whole_numbers();
        result = attempt(open, &mut pass);
    }
    let result = result.and_then(|first| keep_digits(text, open, &mut pass, first));
    result.map_err(|error| {
        let (mut json, mut track) = (open(), Track::new());
        let tracked = serde_path_to_error::Deserializer::new(&mut json, &mut track);
        let unfit = error.is_data() && T::deserialize(Exact::new(tracked, &pass)).is_err();
        let field = unfit.then(|| shown_path::<T>(&track.path()));
        Misread::new(error, field.flatten())
    })
}

/// Reads the value again if some of its fractions are meant for decimals.
fn keep_digits<'a, T: Deserialize<'a>, R: Read<'a>>(
    text: &'a [u8],
    open: &impl Fn() -> Deserializer<R>,
    pass: &mut Pass,
    (mut value, mut swallowed): (T, usize),
) -> serde_json::Result<T> {
    let is_tag = |key: &[u8], string: &[u8]| match known::<T, _>(|it| it.is_tag(key)) {
        Some(is_tag) => is_tag,
        // A string with an escape is copied, so a pass cannot find it by its address.
        None if string.contains(&b'\\') => false,
        None => {
            let swapped = || drop(attempt::<T, R>(open, &mut Pass::without(string)));
            let is_tag = refusals::wants_tag(swapped);
            known::<T, _>(|it| it.tags.insert(key.into(), is_tag));
            is_tag
        }
    };
    // An untagged enum swallows an error for each variant that it passes over.
    let mut numbers = fractions(text, swallowed as u64, is_tag);
    known::<T, _>(|known| numbers.retain(|it| !known.is_plain(it) || is_changed_by_f64(it.text)));
    if numbers.is_empty() {
        return Ok(value);
    }

    // This pass finds the text of each float that the first has met.
    attempt::<T, R>(open, pass)?;
    let floats = pass
        .floats()
        .iter()
        .enumerate()
        .filter_map(|(place, float)| {
            let found = numbers.binary_search_by_key(&float.address, |it| it.text.as_ptr().addr());
            Some((place, found.ok()?))
        });
    let mut untried = grouped(floats, |it| numbers[it.1].field);
    let mut is_decimal = vec![false; numbers.len()];
    let (mut spare, mut is_in_doubt) = (MAX_SPLITS, false);
    while let Some(group) = untried.pop() {
        let mut with = |offer| {
            group
                .iter()
                .for_each(|it| pass.floats()[it.0].offer = offer);
            attempt::<T, R>(open, pass)
                .ok()
                .filter(|it| it.1 <= swallowed)
        };
        let takes_words = with(Offer::Word).is_some();
        if !takes_words && let Some(exact) = with(Offer::Digits) {
            (value, swallowed) = exact;
            group.iter().for_each(|it| is_decimal[it.1] = true);
            continue;
        }
        group
            .iter()
            .for_each(|it| pass.floats()[it.0].offer = Offer::Number);
        if !takes_words {
            // Some of them may be for decimals, and others for floats.
            let by =
                |part: fn(&Number<'_>) -> u64| grouped(group.clone(), |it| part(&numbers[it.1]));
            let (fields, paths) = (by(|it| it.field), by(|it| it.path));
            // So many paths to one field lead through a map, whose values are all of one type.
            let paths = Some(paths).filter(|it| it.len() <= MAX_GROUPS);
            let finer = iter::once(fields).chain(paths).find(|it| it.len() > 1);
            match finer {
                Some(finer) if finer.len() <= spare => {
                    spare -= finer.len();
                    untried.extend(finer);
                }
                Some(_) => is_in_doubt = true,
                None => {}
            }
        }
    }
    if is_in_doubt && is_decimal.contains(&true) {
        let expected = "fewer fields, where floats and decimals are flattened or tagged together";
        return Err(de::Error::invalid_length(numbers.len(), &expected));
    }
    known::<T, _>(|known| {
        for (number, is_decimal) in numbers.iter().zip(is_decimal) {
            match is_decimal {
                true => known.has_decimal = true,
                false => known.note_plain(number),
            }
        }
    });
    Ok(value)
}

/// Whether a number would have other digits after a trip through `f64`.
fn is_changed_by_f64(number: &str) -> bool {
    let is_padded = number.ends_with('0') && !number.ends_with(".0") && number.contains('.');
    (is_padded || number.len() > f64::DIGITS as usize)
        && number
            .parse()
            .is_ok_and(|float: f64| float.to_string() != number)
}

fn grouped<N>(all: impl IntoIterator<Item = N>, by: impl Fn(&N) -> u64) -> Vec<Vec<N>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for one in all {
        let next = places.len().min(MAX_GROUPS);
        let place = *places.entry(by(&one)).or_insert(next);
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(one);
    }
    groups
}
