//! Reads a value, more than once if that is what it takes to keep its digits.
//!
//! For a flattened field, or a tagged or untagged enum, serde first reads into a buffer that holds
//! a fraction as an `f64`, and so hides which type is waiting for it. If that would change a number,
//! the whole value is tried with the number as text. A type that takes its digits, and would not take
//! a word in their place, is a decimal.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::de::Read;
use serde_path_to_error::Track;

use super::Misread;
use super::exact::{Exact, Float, Offer, Pass};
use super::field::shown_path;

/// Each key costs two more passes, so the numbers under any further keys are tried as one.
const MAX_KEYS: usize = 32;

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
    let mut tokens = text.split(|byte| b",:[]{}".contains(byte));
    if result.is_ok() && tokens.any(|token| is_changed_by_f64(token.trim_ascii())) {
        // This pass finds the text of each float that the first has met.
        result = attempt(open, &mut pass);
        for group in changed_by_key(text, pass.floats()) {
            let mut with = |offer| {
                group.iter().for_each(|&it| pass.floats()[it].offer = offer);
                attempt::<T, R>(open, &mut pass)
            };
            match with(Offer::Word).err().map(|_| with(Offer::Digits)) {
                Some(Ok(exact)) => result = Ok(exact),
                _ => (group.iter()).for_each(|&it| pass.floats()[it].offer = Offer::Number),
            }
        }
    }
    result.map_err(|error| {
        let (mut json, mut track) = (open(), Track::new());
        let tracked = serde_path_to_error::Deserializer::new(&mut json, &mut track);
        let unfit = error.is_data() && T::deserialize(Exact::new(tracked, &pass)).is_err();
        let field = unfit.then(|| shown_path::<T>(&track.path()));
        Misread::new(error, field.flatten())
    })
}

/// Whether this is a number that would have other digits after a trip through `f64`.
fn is_changed_by_f64(token: &[u8]) -> bool {
    let padded = || token.ends_with(b"0") && !token.ends_with(b".0") && token.contains(&b'.');
    matches!(token, [b'-' | b'0'..=b'9', ..])
        && (token.len() > f64::DIGITS as usize || padded())
        && str::from_utf8(token).is_ok_and(|token| {
            token.parse::<i64>().is_err()
                && token.parse().is_ok_and(|it: f64| it.to_string() != token)
        })
}

/// The places in `floats` of those that `f64` changes, grouped by the key that they follow.
fn changed_by_key(text: &[u8], floats: &[Float]) -> Vec<Vec<usize>> {
    let (mut groups, mut keys) = (Vec::<Vec<usize>>::new(), HashMap::new());
    let (mut key, mut seen) = (None, 0);
    for (place, float) in floats.iter().enumerate() {
        let Some(token) = float
            .within(text)
            .filter(|it| is_changed_by_f64(&text[it.clone()]))
        else {
            continue;
        };
        let mut parts = text[seen..token.start].rsplitn(2, |&byte| byte == b':');
        if let Some(before) = parts.nth(1) {
            key = before.rsplit(|&byte| byte == b'"').nth(1);
        }
        seen = token.end;
        let next = keys.len().min(MAX_KEYS);
        let group = *keys.entry(key).or_insert(next);
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(place);
    }
    groups
}
