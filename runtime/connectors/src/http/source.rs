//! A source that reads a list page by page.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::Hasher;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use steadline::{Failure, Identity, Node, Output, Setup, Source, SourceNode, Summary};

use super::paging::Page;
use super::send::Prepared;
use super::{Error, Paging, Request, json};

/// A circle of links is noticed if it is no longer than this.
const REMEMBERED_PAGES: usize = 1024;

const FORMAT: u32 = 1;

/// Reads the records of a paged JSON list, whose first page is the answer to `request`.
///
/// A page that fails is fetched again by itself. A record that is not a `T` is rejected as its text,
/// and meets the node's `on_item_failure`.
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
    let first = request.prepare()?;
    paging.check(first.request.url()).map_err(Error::unusable)?;
    if !first.idempotent {
        let problem =
            "a page must be safe to fetch again; use GET, or declare the request `idempotent()`";
        return Err(Error::unusable(Summary::new(problem)));
    }
    let source = JsonSource {
        first,
        paging,
        item: PhantomData,
    };
    Ok(Node::source("http_source", source))
}

/// The body of a [`source()`].
pub struct JsonSource<T> {
    first: Prepared,
    paging: Paging,
    item: PhantomData<fn() -> T>,
}

/// What the positions in a checkpoint refer to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct List {
    format: u32,
    /// A digest of the first request.
    request: u64,
}

/// Where a record stands.
#[derive(Serialize, Deserialize)]
struct Position {
    /// The link, cursor or offset of its page; none for the first.
    page: Option<String>,
    /// How many pages came before it. A cursor could not name it, as one may differ in each run.
    page_number: u64,
    index: usize,
    /// A digest of its id.
    record: u64,
}

impl<T: DeserializeOwned + Send + 'static> JsonSource<T> {
    fn list(&self) -> List {
        let request = &self.first.request;
        let body = self.first.body.as_deref();
        List {
            format: FORMAT,
            request: digest([request.url().as_str().as_bytes(), body.unwrap_or_default()]),
        }
    }

    fn ids(&self, page: &Page<'_>) -> Vec<u64> {
        let ids = page.records.iter().map(|record| self.paging.id_of(record));
        ids.map(|id| digest([id])).collect()
    }
}

impl<T: DeserializeOwned + Send + 'static> Source for JsonSource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Some(resume) = setup.resume() else {
            return Ok(());
        };
        let (list, saved) = (self.list(), resume.saved::<List>(setup.node())?);
        if resume.resumed_at() > 0 && saved != Some(list) {
            let problem = "the checkpoint is for another request, or from another version; delete it to start again";
            return Err(Summary::new(problem).into());
        }
        resume.on_save(setup.node(), move |_| Ok(list));
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let mut out = out.positions::<Position>()?;
        let mut marker = out.resume_after().and_then(|last| last.page.clone());
        let mut resumed = out.resume_after().map(|last| (last.index, last.record));
        let mut page_number = out.resume_after().map_or(0, |last| last.page_number);
        let mut trail = Trail::default();
        loop {
            let request = self.paging.request(&self.first, marker.as_deref())?;
            trail.visit(request.request.url().as_str())?;
            let response = request.send().await?;
            let page = self.paging.page(&response)?;
            if marker.is_none() {
                self.paging.check_first(&page)?;
            }
            let ids = self.ids(&page);
            if let Some(parameter) = self.paging.parameter() {
                trail.advance(&page, parameter)?;
            }

            let done = resumed
                .take()
                .map_or(Ok(0), |last| count_done(&ids, last))?;
            let mut seen = HashMap::new();
            for (index, raw) in page.records.iter().enumerate() {
                // Records with no id of their own may be equal, and are still two items.
                let copies = seen
                    .entry(ids[index])
                    .and_modify(|it| *it += 1)
                    .or_insert(0_u64);
                if index < done {
                    continue;
                }
                let identity = Identity::from(page_number).and(ids[index]).and(*copies);
                let position = Position {
                    page: marker.clone(),
                    page_number,
                    index,
                    record: ids[index],
                };
                match json::parse("a record", raw.get().as_bytes()) {
                    Ok(record) => out.send_as(record, identity, position).await?,
                    Err(error) => out.reject(raw.get(), error, position).await?,
                }
            }

            let next = self.paging.next(&page, request.request.url())?;
            // Some services end a list by handing back the cursor that they were given.
            if next.is_none() || (next == marker && page.records.is_empty()) {
                return Ok(());
            }
            (marker, page_number) = (next, page_number + 1);
        }
    }
}

/// How many of a page's records an earlier run has finished with, given the last of them.
///
/// The list may have changed since, and its index alone could then lose records or repeat them.
fn count_done(ids: &[u64], (index, last): (usize, u64)) -> Result<usize, Summary> {
    let mut matches = (0..ids.len()).filter(|&it| ids[it] == last);
    match (matches.next(), matches.next()) {
        _ if ids.get(index) == Some(&last) => Ok(index + 1),
        (Some(moved), None) => Ok(moved + 1),
        _ => Err(Summary::new(
            "the last record of the earlier run is no longer on its page; delete the checkpoint to start again, and set `Paging::id` if records change",
        )),
    }
}

/// Notices paging that goes round in a circle.
#[derive(Default)]
struct Trail {
    urls: VecDeque<u64>,
    records: Option<u64>,
}

impl Trail {
    fn visit(&mut self, url: &str) -> Result<(), Summary> {
        let url = digest([url]);
        if self.urls.contains(&url) {
            return Err(Summary::new("the next page is one that was read before"));
        }
        self.urls.truncate(REMEMBERED_PAGES - 1);
        self.urls.push_front(url);
        Ok(())
    }

    fn advance(&mut self, page: &Page<'_>, parameter: &str) -> Result<(), Summary> {
        let records = digest(page.records.iter().map(|record| record.get()));
        if self.records.replace(records) == Some(records) && !page.records.is_empty() {
            let problem = format!("the same page came twice; does the service know `{parameter}`?");
            return Err(Summary::new(problem));
        }
        Ok(())
    }
}

/// The same on every machine and in every version, since positions hold it.
fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 {
    let mut hasher = SipHasher13::new();
    for part in parts {
        hasher.write(&(part.as_ref().len() as u64).to_le_bytes());
        hasher.write(part.as_ref());
    }
    hasher.finish()
}

impl<T> fmt::Debug for JsonSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonSource").field(&self.paging).finish()
    }
}
