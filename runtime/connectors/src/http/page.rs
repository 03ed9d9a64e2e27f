//! Takes a response apart into its records and the way to the next page.
//!
//! Whatever is taken for the last page ends a run in success. So a response has to look like a page
//! of this list, and not only lack a cursor.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use steadline::{Failure, Verdict};

use super::json::{self, Members};
use super::paging::Scheme;
use super::parameter::scalar;
use super::send::Prepared;
use super::{Error, Paging, Response, next_link};

/// Google's services put these in every page, even one with nothing else.
const LABELS: [&str; 2] = ["etag", "kind"];

/// The way to a page.
pub(super) enum Next {
    /// Its link, cursor or number; none for the first.
    Marker(Option<String>),
    Request(Box<Prepared>),
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) records: Vec<Box<RawValue>>,
    pub(super) next: Option<Next>,
    /// The names of what it has beside its records.
    pub(super) names: Vec<String>,
}

/// What is known of a page before it arrives.
pub(super) struct Expected<'a> {
    pub(super) paging: &'a Paging,
    pub(super) request: &'a Prepared,
    pub(super) marker: Option<&'a str>,
    pub(super) is_first: bool,
    /// The names of what the page before had beside its records.
    pub(super) names: &'a [String],
}

/// A page, divided at `Paging::records`.
struct Parts<'a> {
    /// What is there, or a null that is on the way.
    array: Option<&'a RawValue>,
    /// The other members of each object on the way.
    beside: Members<'a>,
}

impl<'a> Parts<'a> {
    fn of(document: &'a RawValue, pointer: &str) -> Self {
        let (mut array, mut beside) = (Some(document), Members::new());
        for step in json::steps(pointer) {
            let Some(within) = array.filter(|it| it.get() != "null") else {
                break;
            };
            let mut members = json::members(within);
            array = members
                .remove(&step)
                .or_else(|| json::element(within, &step));
            // Of two with one name, the outer stays.
            members.append(&mut beside);
            beside = members;
        }
        Self { array, beside }
    }
}

impl Expected<'_> {
    pub(super) fn read(&self, response: &Response) -> Result<Page, Failure> {
        // A 4xx comes here only if the request accepts it, as for a 404 past the last page.
        if response.status == StatusCode::NO_CONTENT || response.status.is_client_error() {
            return Ok(Page::default());
        } else if response.body.is_empty() {
            return Err(Error::new(Verdict::Transient, "the page has no body").into());
        }
        let document = json::document(&response.body);
        let document =
            document.map_err(|error| self.no_page(format!("the page is not JSON: {error}")))?;
        let parts = Parts::of(document, &self.paging.records);
        if let Some(name) = json::reported_error(&parts.beside).filter(|_| !self.is_checked()) {
            let advice = "`Request::check` can read it, or let it pass";
            return Err(self
                .no_page(format!("the page reports an error in `{name}`; {advice}"))
                .into());
        }

        let records = (parts.array).map_or(Ok(None), Option::<Vec<Box<RawValue>>>::deserialize);
        let records = records.map_err(|_| self.no_array())?;
        if parts.array.is_none() && has_elements(&Value::deserialize(document).unwrap_or_default())
        {
            return Err(self.no_array().into());
        }
        let next = self.next(response, document, records.as_deref().unwrap_or_default())?;
        if records.is_none() && next.is_none() && !self.is_empty_page(document, &parts) {
            return Err(self.no_array().into());
        }
        Ok(Page {
            records: records.unwrap_or_default(),
            next,
            names: parts.beside.into_keys().collect(),
        })
    }

    fn is_checked(&self) -> bool {
        self.request.check.is_some()
    }

    /// On the first page that is a mistake in the request or the paging. Later, it is the service's.
    fn no_page(&self, words: String) -> Error {
        match self.is_first {
            true => Error::setting(words),
            false => Error::new(Verdict::Transient, words),
        }
    }

    fn no_array(&self) -> Error {
        let pointer = &self.paging.records;
        self.no_page(format!(
            "the page has no array at `{pointer}`; check `Paging::records`"
        ))
    }

    /// Tells a last page whose array is null or left out from an error that came in its place.
    fn is_empty_page(&self, document: &RawValue, Parts { array, beside }: &Parts<'_>) -> bool {
        let Paging {
            scheme, records, ..
        } = self.paging;
        if records.is_empty() || self.is_checked() {
            return true;
        }
        let is_null = array.is_some();
        // A service that writes out a null array would do the same for its cursor.
        let lacks_cursor = is_null
            && !self.paging.omitted_on_last_page
            && matches!(scheme, Scheme::Url { pointer } | Scheme::Cursor { pointer, .. }
                if json::find(document, pointer).is_none());
        let is_news = |(name, value): (&String, &&RawValue)| {
            let is_known = self.names.contains(name) || LABELS.contains(&&**name);
            !is_known && Value::deserialize(*value).is_ok_and(|it| says_anything(&it))
        };
        document.get().starts_with('{')
            && ((is_null && self.is_first) || !(lacks_cursor || beside.iter().any(is_news)))
    }

    fn next(
        &self,
        response: &Response,
        document: &RawValue,
        records: &[Box<RawValue>],
    ) -> Result<Option<Next>, Failure> {
        let has_more = self.has_more(document)?;
        let needs_records = self.paging.scroll
            || matches!(
                self.paging.scheme,
                Scheme::AfterLast { .. } | Scheme::Offset { .. } | Scheme::Numbered { .. }
            );
        if !has_more.unwrap_or(!needs_records || !records.is_empty()) {
            return Ok(None);
        }
        let next = if let Scheme::Custom(custom) = &self.paging.scheme {
            let request = custom.0(response)?.map(|it| it.idempotent().prepare());
            request.transpose()?.map(Box::new).map(Next::Request)
        } else {
            if self.is_first && has_more.is_none() {
                self.check_first(response, document)?;
            }
            // Some services end a list by handing back the cursor that they were given.
            let leads_on = |next: &String| !records.is_empty() || self.marker != Some(next);
            let marker = self.marker(response, document, records)?.filter(leads_on);
            marker.map(Some).map(Next::Marker)
        };
        if next.is_none() && has_more.is_some() {
            let words = "the page says that there are more, and gives no way to the next";
            return Err(self.no_page(words.to_owned()).into());
        }
        Ok(next)
    }

    fn has_more(&self, document: &RawValue) -> Result<Option<bool>, Error> {
        let Some(pointer) = &self.paging.has_more else {
            return Ok(None);
        };
        match json::find(document, pointer).map(bool::deserialize) {
            Some(Ok(more)) => Ok(Some(more)),
            None if self.paging.omitted_on_last_page => Ok(None),
            _ => Err(self.no_page(format!(
                "the page has neither `true` nor `false` at `{pointer}`"
            ))),
        }
    }

    fn marker(
        &self,
        response: &Response,
        document: &RawValue,
        records: &[Box<RawValue>],
    ) -> Result<Option<String>, Error> {
        let at = |pointer| json::find(document, pointer).unwrap_or(RawValue::NULL);
        let resolve = |link: &str| match response.url.join(link) {
            Ok(next) => Ok(String::from(next)),
            Err(cause) => Err(Error::setting(format!(
                "the link to the next page is not a URL: {cause}"
            ))),
        };
        let asked = self.request;
        let add =
            |number: Option<u64>, step| Some(number.unwrap_or(0).saturating_add(step).to_string());
        match &self.paging.scheme {
            Scheme::Link => next_link(&response.headers).map(resolve).transpose(),
            Scheme::Url { pointer } => scalar(at(pointer), pointer)?
                .as_deref()
                .map(resolve)
                .transpose(),
            Scheme::Cursor { parameter, pointer } => parameter.value_of(at(pointer), pointer),
            Scheme::AfterLast { parameter, pointer } => {
                let missing =
                    || Error::setting(format!("the last record has nothing at `{pointer}`"));
                let value = |last| {
                    let found = json::find(last, pointer).ok_or_else(missing)?;
                    parameter.value_of(found, pointer)?.ok_or_else(missing)
                };
                records.last().map(Box::as_ref).map(value).transpose()
            }
            Scheme::Offset { parameter } => Ok(add(parameter.number(asked)?, records.len() as u64)),
            Scheme::Numbered { parameter, .. } => Ok(add(parameter.number(asked)?, 1)),
            Scheme::Custom(_) => Ok(None),
        }
    }

    /// Refuses to take a first page for the last on the word of a pointer that may be wrong.
    fn check_first(&self, response: &Response, document: &RawValue) -> Result<(), Error> {
        let Paging {
            scheme, records, ..
        } = self.paging;
        let (Scheme::Url { pointer } | Scheme::Cursor { pointer, .. }) = scheme else {
            return Ok(());
        };
        if self.paging.omitted_on_last_page || json::find(document, pointer).is_some() {
            return Ok(());
        }
        let in_records = pointer.starts_with(&format!("{records}/"));
        let is_all = Value::deserialize(document).is_ok_and(|mut rest| {
            if let Some(records) = rest.pointer_mut(records).filter(|_| !in_records) {
                records.take();
            }
            !says_anything(&rest)
        });
        match is_all && next_link(&response.headers).is_none() {
            true => Ok(()),
            false => Err(Error::setting(format!(
                "the first page has nothing at `{pointer}`, so later pages could be missed; check the pointer, or set `Paging::omitted_on_last_page` if the service leaves it out there"
            ))),
        }
    }
}

/// Whether anything in `value` could be a cursor or a message, or say that there is more.
fn says_anything(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(more) => *more,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(values) => values.iter().any(says_anything),
        Value::Object(members) => members.values().any(says_anything),
    }
}

/// Whether `value` has an array that is not empty, which could be the records under another name.
fn has_elements(value: &Value) -> bool {
    match value {
        Value::Array(values) => !values.is_empty(),
        Value::Object(members) => members.values().any(has_elements),
        _ => false,
    }
}
