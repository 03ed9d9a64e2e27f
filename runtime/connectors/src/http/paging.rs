//! Where a page keeps its records, and how it names the next.

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use steadline::Summary;

use super::send::Prepared;
use super::{Response, json, next_link};

/// How a service divides a list into pages. Places in a page are JSON pointers, such as `/data`.
///
/// ```
/// # use steadline_connectors::http::Paging;
/// let paging = Paging::cursor("after", "/meta/next").records("/data").id("/id");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Paging {
    next: Next,
    records: String,
    id: String,
    omitted_on_last_page: bool,
}

#[derive(Debug, Clone)]
enum Next {
    Link,
    Url { pointer: String },
    Cursor { parameter: String, pointer: String },
    Offset { parameter: String },
}

/// One response, taken apart.
pub(super) struct Page<'a> {
    response: &'a Response,
    document: &'a RawValue,
    pub(super) records: Vec<&'a RawValue>,
}

impl Paging {
    fn new(next: Next) -> Self {
        Self {
            next,
            records: String::new(),
            id: String::new(),
            omitted_on_last_page: false,
        }
    }

    /// Follows the `Link` header's `next`, until there is none.
    pub fn link() -> Self {
        Self::new(Next::Link)
    }

    /// Follows the URL at `pointer`, until that is absent, null or empty.
    pub fn next_url(pointer: impl Into<String>) -> Self {
        let pointer = pointer.into();
        Self::new(Next::Url { pointer })
    }

    /// Sends the string or number at `pointer` as the query `parameter`, until that is absent,
    /// null or empty.
    pub fn cursor(parameter: impl Into<String>, pointer: impl Into<String>) -> Self {
        let (parameter, pointer) = (parameter.into(), pointer.into());
        Self::new(Next::Cursor { parameter, pointer })
    }

    /// Adds the records so far to the query `parameter`, until a page is empty. It starts at the
    /// request's own value, or at 0.
    pub fn offset(parameter: impl Into<String>) -> Self {
        let parameter = parameter.into();
        Self::new(Next::Offset { parameter })
    }

    /// Where the array of records is; the whole page unless set.
    pub fn records(mut self, pointer: impl Into<String>) -> Self {
        self.records = pointer.into();
        self
    }

    /// The part of a record by which a resumed job knows it again; the whole record unless set.
    pub fn id(mut self, pointer: impl Into<String>) -> Self {
        self.id = pointer.into();
        self
    }

    /// Says that the service leaves its cursor or next URL out of the last page, and does not send
    /// it as null or empty.
    ///
    /// It matters only for the first page, where a misspelt pointer looks the same. Without this, a
    /// first page that has nothing at the pointer fails the run, unless nothing else in it could
    /// lead to a second.
    pub fn omitted_on_last_page(mut self) -> Self {
        self.omitted_on_last_page = true;
        self
    }

    pub(super) fn check(&self, first: &Url) -> Result<(), Summary> {
        let next = match &self.next {
            Next::Link => "",
            Next::Url { pointer } | Next::Cursor { pointer, .. } => pointer,
            Next::Offset { parameter } => offset(first, parameter).map(|_| "")?,
        };
        let is_wrong = |pointer: &&str| !pointer.is_empty() && !pointer.starts_with('/');
        match [next, &self.records, &self.id].into_iter().find(is_wrong) {
            Some(wrong) => Err(Summary::new(format!(
                "`{wrong}` is not a JSON pointer; write `/{}`",
                wrong.replace('.', "/")
            ))),
            None => Ok(()),
        }
    }

    /// Whether the way to the next page rests on a name that the server may not know.
    pub(super) fn parameter(&self) -> Option<&str> {
        match &self.next {
            Next::Cursor { parameter, .. } | Next::Offset { parameter } => Some(parameter),
            Next::Link | Next::Url { .. } => None,
        }
    }

    /// The request for the page that `marker` names, or for the first.
    pub(super) fn request(
        &self,
        first: &Prepared,
        marker: Option<&str>,
    ) -> Result<Prepared, Summary> {
        let mut prepared = first.clone();
        let url = prepared.request.url_mut();
        match (marker, self.parameter()) {
            (None, _) => {}
            (Some(value), Some(parameter)) => set_parameter(url, parameter, value),
            (Some(next), None) => {
                let next = Url::parse(next)
                    .ok()
                    .filter(|it| it.origin() == url.origin());
                let foreign =
                    "the next page is at another origin, where the request's headers are not sent";
                *url = next.ok_or_else(|| Summary::new(foreign))?;
            }
        }
        Ok(prepared)
    }

    pub(super) fn page<'a>(&self, response: &'a Response) -> Result<Page<'a>, Summary> {
        let mut page = Page {
            response,
            document: RawValue::NULL,
            records: Vec::new(),
        };
        if response.status != StatusCode::NO_CONTENT {
            page.document = json::parse("the page", &response.body)?;
            let array = json::find(page.document, &self.records);
            let array = array.and_then(|array| Option::deserialize(array).ok());
            let missing = || {
                Summary::new(format!(
                    "the page has no array at `{}`; set `Paging::records`",
                    self.records
                ))
            };
            page.records = array.ok_or_else(missing)?.unwrap_or_default();
        }
        Ok(page)
    }

    /// Refuses to take a first page for the last on the word of a pointer that may be wrong.
    pub(super) fn check_first(&self, page: &Page<'_>) -> Result<(), Summary> {
        let (Next::Url { pointer } | Next::Cursor { pointer, .. }) = &self.next else {
            return Ok(());
        };
        if self.omitted_on_last_page || json::find(page.document, pointer).is_some() {
            return Ok(());
        }
        let in_records = pointer.starts_with(&format!("{}/", self.records));
        let is_all = Value::deserialize(page.document).is_ok_and(|mut rest| {
            if let Some(records) = rest.pointer_mut(&self.records).filter(|_| !in_records) {
                records.take();
            }
            !may_lead_on(&rest)
        });
        match is_all && next_link(&page.response.headers).is_none() {
            true => Ok(()),
            false => Err(Summary::new(format!(
                "the first page has nothing at `{pointer}`, so later pages could be missed; check the pointer, or set `Paging::omitted_on_last_page` if the service leaves it out there"
            ))),
        }
    }

    /// What a record is known by. One that lacks its id is known by its text.
    pub(super) fn id_of<'a>(&self, record: &'a RawValue) -> &'a str {
        json::find(record, &self.id).unwrap_or(record).get()
    }

    /// The marker of the page after `page`, which was asked for at `url`.
    pub(super) fn next(&self, page: &Page<'_>, url: &Url) -> Result<Option<String>, Summary> {
        let resolve = |link: &str| match page.response.url.join(link) {
            Ok(next) => Ok(String::from(next)),
            Err(cause) => Err(Summary::new("the link to the next page is not a URL").of(cause)),
        };
        match &self.next {
            Next::Link => next_link(&page.response.headers).map(resolve).transpose(),
            Next::Url { pointer } => page.scalar(pointer)?.as_deref().map(resolve).transpose(),
            Next::Cursor { pointer, .. } => page.scalar(pointer),
            Next::Offset { .. } if page.records.is_empty() => Ok(None),
            Next::Offset { parameter } => {
                let next = offset(url, parameter)?.saturating_add(page.records.len() as u64);
                Ok(Some(next.to_string()))
            }
        }
    }
}

impl Page<'_> {
    fn scalar(&self, pointer: &str) -> Result<Option<String>, Summary> {
        let value = json::find(self.document, pointer).unwrap_or(RawValue::NULL);
        let text = value.get();
        if text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return Ok(Some(text.to_owned()));
        }
        match Option::<String>::deserialize(value) {
            Ok(text) => Ok(text.filter(|text| !text.is_empty())),
            Err(_) => Err(Summary::new(format!(
                "`{pointer}` in the page is not a string or a number"
            ))),
        }
    }
}

/// Whether anything in `value` could be a cursor, or say that there is more.
fn may_lead_on(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(more) => *more,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(values) => values.iter().any(may_lead_on),
        Value::Object(members) => members.values().any(may_lead_on),
    }
}

fn offset(url: &Url, parameter: &str) -> Result<u64, Summary> {
    let value = url.query_pairs().find(|(name, _)| name == parameter);
    let offset = value.map_or(Ok(0), |(_, value)| value.parse());
    offset.map_err(|_| Summary::new(format!("the request's `{parameter}` is not a whole number")))
}

/// Leaves the other parameters exactly as they were written.
fn set_parameter(url: &mut Url, parameter: &str, value: &str) {
    let written = url.query().unwrap_or_default().split('&');
    let pairs = written
        .filter(|pair| !pair.is_empty())
        .zip(url.query_pairs());
    let others: Vec<_> = (pairs.filter(|(_, (name, _))| name != parameter))
        .map(|(pair, _)| pair)
        .collect();
    url.set_query(Some(&others.join("&")));
    url.query_pairs_mut().append_pair(parameter, value);
}
