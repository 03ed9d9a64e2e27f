//! Reads a value, more than once if that is what it takes to keep its digits.
//!
//! For a flattened field, or a tagged or untagged enum, serde first reads into a buffer that holds
//! a fraction as an `f64`, and so hides which type is waiting for it. So the whole value is tried with
//! the fractions under each key as text. A type that takes their digits, and would not take a word in
//! their place, is a decimal. A key that has shown no decimal is tried again only for a number that
//! `f64` would change.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::de::Read;
use serde_path_to_error::Track;

use super::Misread;
use super::exact::{Exact, Float, Offer, Pass};
use super::field::shown_path;

/// Each key costs two more passes, so the numbers under any further keys are tried as one.
const MAX_KEYS: usize = 32;
/// A type with more keys than this has a map, whose further keys are taken to be like the others.
const MAX_PLAIN_KEYS: usize = 1024;

type Keys = HashSet<Box<[u8]>>;

thread_local! {
    /// For each type's name, the keys under which no decimal has been waiting.
    static PLAIN_KEYS: RefCell<HashMap<&'static str, Keys>> = RefCell::default();
}

fn with_plain_keys<T, U>(work: impl FnOnce(&mut Keys) -> U) -> U {
    PLAIN_KEYS.with_borrow_mut(|types| work(types.entry(type_name::<T>()).or_default()))
}

/// `open` starts on `text` again each time that it is called.
#[inline]
pub(crate) fn read<'a, T: Deserialize<'a>, R: Read<'a>>(
    text: &'a [u8],
    open: impl Fn() -> Deserializer<R>,
) -> Result<T, Misread> {
    let mut pass = Pass::default();
    match attempt(&open, &mut pass) {
        Ok(value) if pass.floats().is_empty() => Ok(value),
        first => read_again(text, &open, pass, first),
    }
}

#[inline]
fn attempt<'a, T: Deserialize<'a>, R: Read<'a>>(
    open: &impl Fn() -> Deserializer<R>,
    pass: &mut Pass,
) -> serde_json::Result<T> {
    loop {
        let mut json = open();
        let value = T::deserialize(Exact::new(&mut json, pass));
        if pass.end() {
            return value.and_then(|value| json.end().map(|()| value));
        }
    }
}

#[inline(never)]
fn read_again<'a, T: Deserialize<'a>, R: Read<'a>>(
    text: &'a [u8],
    open: &impl Fn() -> Deserializer<R>,
    mut pass: Pass,
    mut result: serde_json::Result<T>,
) -> Result<T, Misread> {
    if result.is_err() && !pass.floats().is_empty() {
        pass.offer_whole_numbers();
        result = attempt(open, &mut pass);
    }
    let doubtful = match result {
        Ok(_) => with_plain_keys::<T, _>(|plain| doubtful_numbers(text, plain)),
        Err(_) => Vec::new(),
    };
    if !doubtful.is_empty() {
        // This pass finds the text of each float that the first has met.
        result = attempt(open, &mut pass);
        let mut plain: HashSet<_> = doubtful.iter().map(|it| it.key).collect();
        for group in by_key(&doubtful, pass.floats()) {
            let mut with = |offer| {
                group
                    .iter()
                    .for_each(|it| pass.floats()[it.0].offer = offer);
                attempt::<T, R>(open, &mut pass).ok()
            };
            let exact = with(Offer::Word).map_or_else(|| with(Offer::Digits), |_| None);
            for (place, key) in group {
                match exact {
                    Some(_) => _ = plain.remove(key),
                    None => pass.floats()[place].offer = Offer::Number,
                }
            }
            result = exact.map_or(result, Ok);
        }
        with_plain_keys::<T, _>(|known| {
            let room = MAX_PLAIN_KEYS - known.len();
            known.extend(plain.into_iter().take(room).map(Box::from));
        });
    }
    result.map_err(|error| {
        let (mut json, mut track) = (open(), Track::new());
        let tracked = serde_path_to_error::Deserializer::new(&mut json, &mut track);
        let unfit = error.is_data() && T::deserialize(Exact::new(tracked, &pass)).is_err();
        let field = unfit.then(|| shown_path::<T>(&track.path()));
        Misread::new(error, field.flatten())
    })
}

struct Number<'a> {
    /// The key that it follows, as that is written.
    key: &'a [u8],
    address: usize,
}

/// The fractions that may be meant for a decimal. Any that are inside a string do no harm.
fn doubtful_numbers<'a>(text: &'a [u8], plain: &Keys) -> Vec<Number<'a>> {
    let is_mark = |byte: &u8| matches!(byte, b',' | b':' | b'[' | b']' | b'{' | b'}');
    let (mut numbers, mut key, mut is_plain) = (Vec::new(), &text[..0], None);
    for part in text.split_inclusive(is_mark) {
        let token = part.split(is_mark).next().unwrap_or(part).trim_ascii();
        if part.ends_with(b":") {
            (key, is_plain) = (token, None);
        } else if let [b'-' | b'0'..=b'9', .., b'0'..=b'9'] = token
            && let Ok(token) = str::from_utf8(token)
            && token.parse::<i64>().is_err()
        {
            let known = || plain.len() == MAX_PLAIN_KEYS || plain.contains(key);
            if !*is_plain.get_or_insert_with(known) || is_changed_by_f64(token) {
                let address = token.as_ptr().addr();
                numbers.push(Number { key, address });
            }
        }
    }
    numbers
}

/// Whether a number would have other digits after a trip through `f64`.
fn is_changed_by_f64(number: &str) -> bool {
    let is_padded = number.ends_with('0') && !number.ends_with(".0") && number.contains('.');
    (is_padded || number.len() > f64::DIGITS as usize)
        && number
            .parse()
            .is_ok_and(|float: f64| float.to_string() != number)
}

/// The place in `floats`, and the key, of each that is among `numbers`, in a group for each key.
fn by_key<'a>(numbers: &[Number<'a>], floats: &[Float]) -> Vec<Vec<(usize, &'a [u8])>> {
    let (mut groups, mut keys) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (place, float) in floats.iter().enumerate() {
        if let Ok(found) = numbers.binary_search_by_key(&float.address, |it| it.address) {
            let (key, next) = (numbers[found].key, keys.len().min(MAX_KEYS));
            let group = *keys.entry(key).or_insert(next);
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push((place, key));
        }
    }
    groups
}
