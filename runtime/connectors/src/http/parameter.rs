//! The place in a request that says which page it is for.

use reqwest::Url;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::send::Prepared;
use super::{Error, json};

/// The name of a query parameter, or a JSON pointer into the body.
///
/// Its values are text: as they are in a query, and as JSON in a body.
#[derive(Debug, Clone)]
pub(super) struct Parameter(pub(super) String);

impl Parameter {
    fn is_in_body(&self) -> bool {
        self.0.starts_with('/')
    }

    /// The value that sends `found` back to the service, unless that is null or empty.
    pub(super) fn value_of(
        &self,
        found: &RawValue,
        pointer: &str,
    ) -> Result<Option<String>, Error> {
        let text = found.get();
        match self.is_in_body() {
            true => Ok((text == "0" || !json::is_blank(found)).then(|| text.to_owned())),
            false => scalar(found, pointer),
        }
    }

    /// The whole number that `request` has here, if it has anything.
    pub(super) fn number(&self, request: &Prepared) -> Result<Option<u64>, Error> {
        let value = if self.is_in_body() {
            let found = body(request).and_then(|body| json::find(body, &self.0));
            found.map_or(Ok(None), |found| scalar(found, &self.0))?
        } else {
            let mut pairs = request.request.url().query_pairs();
            pairs.find_map(|(name, value)| (name == self.0).then(|| value.into_owned()))
        };
        let wrong = |_| Error::setting(format!("the request's `{}` is not a whole number", self.0));
        value.map(|it| it.parse().map_err(wrong)).transpose()
    }

    pub(super) fn set(&self, request: &mut Prepared, value: &str) -> Result<(), Error> {
        if !self.is_in_body() {
            self.set_in_query(request.request.url_mut(), value);
            return Ok(());
        }
        let parts = body(request).zip(serde_json::from_str::<&RawValue>(value).ok());
        let body = parts.and_then(|(body, value)| json::replace(body, json::steps(&self.0), value));
        let problem = || {
            format!(
                "the request needs a JSON body in which `{}` can be set",
                self.0
            )
        };
        let body = body.ok_or_else(|| Error::setting(problem()))?;
        request.body = Some(body.get().to_owned().into());
        Ok(())
    }

    /// Leaves the other parameters exactly as they were written.
    fn set_in_query(&self, url: &mut Url, value: &str) {
        let written = url.query().unwrap_or_default().split('&');
        let pairs = written
            .filter(|pair| !pair.is_empty())
            .zip(url.query_pairs());
        let others: Vec<_> = (pairs.filter(|(_, (name, _))| *name != self.0))
            .map(|(pair, _)| pair)
            .collect();
        url.set_query(Some(&others.join("&")));
        url.query_pairs_mut().append_pair(&self.0, value);
    }
}

fn body(request: &Prepared) -> Option<&RawValue> {
    serde_json::from_slice(request.body.as_ref()?).ok()
}

/// A string or a number as text, unless it is null or empty.
pub(super) fn scalar(value: &RawValue, pointer: &str) -> Result<Option<String>, Error> {
    let text = value.get();
    if text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return Ok(Some(text.to_owned()));
    }
    let wrong = |_| Error::setting(format!("`{pointer}` is not a string or a number"));
    let text = Option::<String>::deserialize(value).map_err(wrong)?;
    Ok(text.filter(|text| !text.is_empty()))
}
