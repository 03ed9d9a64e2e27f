//! A source that reads a list page by page.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::{fmt, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use steadline::{Failure, Identity, Node, Output, Setup, Source, SourceNode, Verdict};

use super::pages::{Fetched, Pages, digest};
use super::paging::Scheme;
use super::send::Prepared;
use super::{Error, Paging, Request, json};

const FORMAT: u32 = 1;

/// How often a scroll is started again without getting any further.
const NEW_SCROLLS: u32 = 3;

/// A record that comes again is noticed if no more than this many came in between.
const REMEMBERED_RECORDS: usize = 16_384;

/// Reads the records of a paged JSON list, whose first page is the answer to `request`.
///
/// A page that fails is fetched again by itself. A record that is not a `T` is rejected as its text,
/// and the node's `on_item_failure` decides what becomes of it.
///
/// ```no_run
/// # use steadline_connectors::http::{self, Client, Paging};
/// # #[derive(serde::Deserialize)] struct Order { id: u64 }
/// # async fn run(client: Client) -> Result<(), Box<dyn std::error::Error>> {
/// let request = client.get("https://shop.example.com/orders?per_page=100");
/// let orders = http::source::<Order>(request, Paging::link())?;
/// let orders = steadline::Pipeline::new(orders).collect().await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// If the request or the paging is not valid, or the request is a POST that has not been declared
/// [idempotent](Request::idempotent).
pub fn source<T: DeserializeOwned + Send + 'static>(
    request: Request,
    paging: Paging,
) -> Result<SourceNode<JsonSource<T>>, Error> {
    let first = request
        .prepare()
        .map_err(|it| it.with_verdict(Verdict::Fatal))?;
    paging.check(&first)?;
    if !first.idempotent {
        let problem =
            "a page must be safe to fetch again; use GET, or declare the request `idempotent()`";
        return Err(Error::setting(problem));
    }
    let source = JsonSource {
        first,
        paging,
        keys_by_id: true,
        item: PhantomData,
    };
    Ok(Node::source("http_source", source))
}

/// The body of a [`source()`].
pub struct JsonSource<T> {
    first: Prepared,
    paging: Paging,
    keys_by_id: bool,
    item: PhantomData<fn() -> T>,
}

/// What the positions in a checkpoint refer to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct List {
    format: u32,
    /// A digest of the first request.
    request: u64,
    /// Whether a record with an id has a key that does not depend on its page. A job keeps the kind
    /// of key that it began with, since some may have been sent.
    #[serde(default)]
    keys_by_id: bool,
}

/// Where a record stands.
#[derive(Clone, Serialize, Deserialize)]
struct Position {
    /// The link, cursor or offset of its page; none if that is reached from the first.
    page: Option<String>,
    /// How many pages came before it. A cursor could not name it, as one may differ in each run.
    page_number: u64,
    index: usize,
    /// A digest of its id.
    record: u64,
}

impl<T> JsonSource<T> {
    fn pages(&self, last: Option<&Position>) -> Pages<'_> {
        let (number, marker) = last.map_or((0, None), |it| (it.page_number, it.page.clone()));
        Pages::new(&self.paging, &self.first, number, marker)
    }

    /// The text at `Paging::id`, if that is set and the record has it.
    fn id<'a>(&self, record: &'a RawValue) -> Option<&'a str> {
        let pointer = Some(&self.paging.id).filter(|it| !it.is_empty())?;
        Some(json::find(record, pointer)?.get())
    }

    fn digest(&self, record: &RawValue) -> u64 {
        digest([self.id(record).unwrap_or(record.get())])
    }

    /// The record that now stands at `position`.
    async fn record_at(&self, position: &Position) -> Result<Option<u64>, Error> {
        Ok(match self.pages(Some(position)).fetch().await? {
            Fetched::Page { records, .. } => records.get(position.index).map(|it| self.digest(it)),
            Fetched::Lost | Fetched::End => None,
        })
    }
}

impl<T: DeserializeOwned + Send + 'static> Source for JsonSource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Some(resume) = setup.resume() else {
            return Ok(());
        };
        let saved = resume.saved::<List>(setup.node())?;
        self.keys_by_id = saved.is_none_or(|it| it.keys_by_id);
        let (url, body) = (self.first.request.url(), self.first.body.as_deref());
        let list = List {
            format: FORMAT,
            request: digest([url.as_str().as_bytes(), body.unwrap_or_default()]),
            keys_by_id: self.keys_by_id,
        };
        if resume.resumed_at() > 0 && saved != Some(list) {
            let problem = "the checkpoint is for another request, or from another version; delete it to start again";
            return Err(Error::setting(problem).into());
        }
        resume.on_save(setup.node(), move |_| Ok(list));
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let mut out = out.positions::<Position>()?;
        // The last record that was sent, and whether the pages have yet to reach it.
        let mut last = out.resume_after().cloned();
        let mut is_behind = last.is_some();
        let mut pages = self.pages(last.as_ref());
        let (mut new_scrolls, mut recent) = (0, Recent::default());
        let can_shift = matches!(
            self.paging.scheme,
            Scheme::Offset { .. } | Scheme::Numbered { .. }
        );
        let looks_back = can_shift && !self.paging.unchanging && !self.paging.scroll;
        // The end of the page before, and its records.
        let mut before: Option<(Position, Vec<u64>)> = None;
        loop {
            let (page_number, page, records) = match pages.fetch().await? {
                Fetched::Page {
                    number,
                    marker,
                    records,
                } => (number, marker, records),
                Fetched::End if is_behind => return Err(moved().into()),
                Fetched::End => return Ok(()),
                Fetched::Lost if new_scrolls == NEW_SCROLLS => {
                    let problem =
                        "a page of the scroll was lost each time that it was started again";
                    return Err(Error::new(Verdict::Exhausted, problem).into());
                }
                Fetched::Lost => {
                    (pages, is_behind) = (self.pages(None), last.is_some());
                    new_scrolls += 1;
                    continue;
                }
            };
            let sought = last.as_ref().filter(|_| is_behind);
            if sought.is_some_and(|last| page_number < last.page_number) {
                continue;
            }
            let digests = Vec::from_iter(records.iter().map(|record| self.digest(record)));
            let mut done = sought.map_or(Ok(0), |last| count_done(&digests, last))?;
            if let Some((end, earlier)) = before.take() {
                let Some(again) = count_repeats(&earlier, self.record_at(&end).await?, &digests)
                else {
                    (pages, is_behind) = (self.pages(Some(&end)), true);
                    last = Some(end);
                    continue;
                };
                done = again;
            }
            is_behind = false;

            let mut copies = HashMap::new();
            for (index, raw) in records.iter().enumerate() {
                let (id, record) = (self.id(raw).filter(|&id| id != "null"), digests[index]);
                // Records with no id of their own may be equal, and are still two items.
                let copy = *copies
                    .entry(record)
                    .and_modify(|it| *it += 1)
                    .or_insert(0_u64);
                let is_repeat = can_shift && id.is_some() && copy == 0 && recent.has(raw);
                let position = Position {
                    page: page.clone(),
                    page_number,
                    index,
                    record,
                };
                let ends_page = index + 1 == records.len();
                if ends_page && looks_back {
                    before = Some((position.clone(), digests.clone()));
                }
                if index < done || is_repeat {
                    continue;
                }
                let identity = match id.filter(|_| self.keys_by_id) {
                    Some(id) => Identity::from(id).and(copy),
                    None => Identity::from(page_number).and(record).and(copy),
                };
                if ends_page {
                    (last, new_scrolls) = (Some(position.clone()), 0);
                }
                match json::parse("a record", raw.get().as_bytes()) {
                    Ok(record) => out.send_as(record, identity, position).await?,
                    Err(error) => out.reject(raw.get(), error, position).await?,
                }
            }
        }
    }
}

/// How many of a page's records have been sent, given the last of them.
///
/// The list may have changed since, and its index alone could then lose records or repeat them.
fn count_done(ids: &[u64], last: &Position) -> Result<usize, Error> {
    let mut matches = (0..ids.len()).filter(|&it| ids[it] == last.record);
    match (matches.next(), matches.next()) {
        _ if ids.get(last.index) == Some(&last.record) => Ok(last.index + 1),
        (Some(moved), None) => Ok(moved + 1),
        _ => Err(moved()),
    }
}

/// How many records at the start of `page` were on the `earlier` page, whose last place now holds
/// `at_end`. `None` if that page has drawn in records that neither has shown.
///
/// Where pages are counted, a record that is added pushes others onto the next page, and one that is
/// removed pulls others onto a page that has been read.
fn count_repeats(earlier: &[u64], at_end: Option<u64>, page: &[u64]) -> Option<usize> {
    if at_end.as_ref() == earlier.last() {
        return Some(0);
    }
    match page.iter().position(|it| Some(it) == earlier.last()) {
        Some(end) if earlier.ends_with(&page[..=end]) => Some(end + 1),
        Some(_) => Some(0),
        None => at_end.is_some_and(|it| earlier.contains(&it)).then_some(0),
    }
}

fn moved() -> Error {
    let problem = "the last record that was sent is no longer on its page, so others could be missed; start again with no checkpoint, and set `Paging::id` if records change";
    Error::new(Verdict::Fatal, problem)
}

/// The latest records. Where pages are counted, one that is added to the list pushes others from a
/// page that has been read onto the next.
#[derive(Default)]
struct Recent {
    young: HashSet<Identity>,
    old: HashSet<Identity>,
}

impl Recent {
    /// Whether `record` has come before. It has from now on.
    fn has(&mut self, record: &RawValue) -> bool {
        if self.young.len() == REMEMBERED_RECORDS {
            self.old = mem::take(&mut self.young);
        }
        let record = Identity::from(record.get());
        !self.young.insert(record) || self.old.contains(&record)
    }
}

impl<T> fmt::Debug for JsonSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonSource").finish_non_exhaustive()
    }
}
