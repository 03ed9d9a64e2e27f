//! Fetches the pages of a list one after another.

use std::collections::VecDeque;
use std::hash::Hasher;

use serde_json::value::RawValue;
use siphasher::sip::SipHasher13;
use steadline::Verdict;

use super::page::{Expected, Next};
use super::paging::Scheme;
use super::send::{Caller, Prepared};
use super::{Error, Paging};

/// A circle of pages is noticed if it is no longer than this.
const REMEMBERED_PAGES: usize = 1024;

pub(super) struct Pages<'a> {
    paging: &'a Paging,
    list: &'a Prepared,
    next: Option<Next>,
    number: u64,
    /// Whether the service keeps the reader's place.
    scroll: bool,
    /// Digests of the latest requests.
    requests: VecDeque<u64>,
    /// Of the page before: a digest of its records, and the names of its members.
    records: Option<u64>,
    names: Vec<String>,
}

pub(super) enum Fetched {
    Page {
        /// How many pages came before it.
        number: u64,
        /// What asks for it again. With none, it is reached only from the first page.
        marker: Option<String>,
        records: Vec<Box<RawValue>>,
    },
    /// A scroll may have moved past a page that never arrived.
    Lost,
    End,
}

impl<'a> Pages<'a> {
    /// Begins at page `number` if it has a `marker`, and otherwise at the first.
    pub(super) fn new(
        paging: &'a Paging,
        list: &'a Prepared,
        number: u64,
        marker: Option<String>,
    ) -> Self {
        Self {
            paging,
            list,
            number: marker.as_ref().map_or(0, |_| number),
            next: Some(Next::Marker(marker)),
            scroll: paging.scroll,
            requests: VecDeque::new(),
            records: None,
            names: Vec::new(),
        }
    }

    pub(super) async fn fetch(&mut self) -> Result<Fetched, Error> {
        let (request, marker) = match self.next.take() {
            None => return Ok(Fetched::End),
            Some(Next::Request(request)) => (*request, None),
            Some(Next::Marker(marker)) => {
                (self.paging.request(self.list, marker.as_deref())?, marker)
            }
        };
        if !self.scroll {
            self.visit(&request)?;
        }
        let number = self.number;
        let expected = Expected {
            paging: self.paging,
            request: &request,
            marker: marker.as_deref(),
            is_first: number == 0,
            names: &self.names,
        };
        let answer = request
            .send_for(Caller::Source, |response| expected.read(response))
            .await?;
        let page = answer.value;

        // A first cursor that brings records and then itself is a scroll, though nobody said so. One
        // that brings nothing may be.
        let is_first_cursor = number == 1 && matches!(self.paging.scheme, Scheme::Cursor { .. });
        self.scroll |=
            is_first_cursor && matches!(&page.next, Some(Next::Marker(it)) if *it == marker);
        let may_scroll = self.scroll || (is_first_cursor && page.records.is_empty());
        if may_scroll && answer.after_doubt && number > 0 {
            return Ok(Fetched::Lost);
        }
        self.advance(&page.records)?;
        (self.number, self.next, self.names) = (number + 1, page.next, page.names);
        Ok(Fetched::Page {
            number,
            marker: marker.filter(|_| !self.scroll),
            records: page.records,
        })
    }

    fn visit(&mut self, Prepared { request, body, .. }: &Prepared) -> Result<(), Error> {
        let parts = [
            request.url().as_str().as_bytes(),
            body.as_deref().unwrap_or_default(),
        ];
        let request = digest(
            parts
                .into_iter()
                .chain(request.headers().values().map(AsRef::as_ref)),
        );
        if self.requests.contains(&request) {
            return Err(Error::new(
                Verdict::Fatal,
                "the next page is one that was read before",
            ));
        }
        self.requests.truncate(REMEMBERED_PAGES - 1);
        self.requests.push_front(request);
        Ok(())
    }

    /// Notices a service that ignores what we send to get the next page.
    fn advance(&mut self, records: &[Box<RawValue>]) -> Result<(), Error> {
        let all = digest(records.iter().map(|record| record.get()));
        if self.records.replace(all) != Some(all) || records.is_empty() {
            return Ok(());
        }
        let question = match (self.paging.parameter(), &self.paging.scheme) {
            (Some(parameter), _) => format!("does the service know `{}`?", parameter.0),
            (None, Scheme::Link | Scheme::Url { .. }) if !self.scroll => return Ok(()),
            (None, _) => "does the request ask for the next?".to_owned(),
        };
        Err(Error::setting(format!(
            "the same page came twice; {question}"
        )))
    }
}

/// The same on every machine and in every version, since positions hold it.
pub(super) fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 {
    let mut hasher = SipHasher13::new();
    for part in parts {
        hasher.write(&(part.as_ref().len() as u64).to_le_bytes());
        hasher.write(part.as_ref());
    }
    hasher.finish()
}
