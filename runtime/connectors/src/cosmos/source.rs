//! The source: a query, which resumes from the continuation token of a page.
//!
//! A page can come back different after a resume, since the container may have changed and the service
//! cuts pages as it likes. A count within the page could then pass over an item, so a position names
//! the items of its page that are done.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::sync::Arc;

use azure_data_cosmos::feed::{ContinuationToken, QueryPageIterator};
use azure_data_cosmos::options::{FeedOptions, MaxItemCountHint, QueryOptions};
use azure_data_cosmos::{ContainerClient, FeedScope};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use steadline::{Failure, Identity, Node, Output, Setup, Source, SourceNode, Verdict};

use super::Container;
use super::error::judge_query;
use crate::kit::require_same_query;
use crate::{Error, json};

/// A query, on its way to being a source. Made by [`Container::query`].
#[must_use]
pub struct Query {
    container: Container,
    query: Result<azure_data_cosmos::Query, Error>,
    page: usize,
}

type Pages = QueryPageIterator<Box<RawValue>>;

/// Where to read from, and the `_rid`s of the items after that which are not to be sent again.
#[derive(Default, Clone, Serialize, Deserialize)]
struct Mark {
    token: Option<String>,
    done: Vec<String>,
}

/// A [`Mark`] that has only the first so many of its `done`, so that a page's items can share one.
#[derive(Deserialize)]
#[serde(from = "Mark")]
struct Position(Arc<Mark>, usize);

impl From<Mark> for Position {
    fn from(mark: Mark) -> Self {
        let done = mark.done.len();
        Self(Arc::new(mark), done)
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut mark = Mark::clone(&self.0);
        mark.done.truncate(self.1);
        mark.serialize(serializer)
    }
}

impl Query {
    pub(super) fn new(container: Container, text: &str) -> Self {
        Self {
            container,
            query: Ok(text.into()),
            page: 1_000,
        }
    }

    /// Gives a parameter, such as `@status`, its value.
    pub fn bind(mut self, name: &str, value: impl Serialize) -> Self {
        self.query = self.query.and_then(|query| {
            // The SDK would send a NaN as `null`.
            json::to_vec(&[&value]).map_err(|it| Error::of(Verdict::Fatal, it))?;
            query.with_parameter(name, value).map_err(judge_query)
        });
        self
    }

    /// How many items are fetched at a time, unless they come to 4 MB first; 1,000 unless set.
    pub fn page(mut self, items: usize) -> Self {
        self.page = items;
        self
    }

    /// Sends each result as a `T`. One that does not fit is rejected, with its JSON as the raw text.
    ///
    /// In a job with a checkpoint, each result must have its `_rid`, as with `SELECT *` or
    /// `SELECT c._rid, c.name`.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<QuerySource<T>> {
        let name = self.container.name.clone();
        let source = QuerySource {
            query: self,
            open: None,
            item: PhantomData,
        };
        Node::source(name, source)
    }
}

/// The body of a source made from a [`Query`].
pub struct QuerySource<T> {
    query: Query,
    open: Option<Open>,
    item: PhantomData<fn() -> T>,
}

struct Open {
    client: ContainerClient,
    query: azure_data_cosmos::Query,
    page: NonZeroU32,
    has_checkpoint: bool,
}

impl Open {
    /// Takes `pages`, which end at an error, and puts them back only if they have given one.
    async fn next_page(
        &self,
        pages: &mut Option<Pages>,
        token: Option<&str>,
    ) -> azure_data_cosmos::Result<Option<(Vec<Box<RawValue>>, String)>> {
        let mut open = match pages.take() {
            Some(open) => open,
            None => {
                let mut feed = FeedOptions::default().with_max_fan_out(u32::MAX);
                feed.max_item_count = Some(MaxItemCountHint::Limit(self.page));
                feed.continuation_token = token.map(|it| ContinuationToken::from_string(it.into()));
                let options = Some(QueryOptions::default().with_feed_options(feed));
                let scope = FeedScope::full_container();
                let items = self.client.query_items(self.query.clone(), scope, options);
                Box::pin(items).await?.into_pages()
            }
        };
        let Some(page) = open.try_next().await? else {
            return Ok(None);
        };
        let next = open.to_continuation_token()?.as_str().to_owned();
        *pages = Some(open);
        Ok(Some((page.into_items(), next)))
    }
}

/// The `_rid` of `result`, which comes after the one whose `_rid` is `last`.
fn identify(result: &RawValue, last: &mut String) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Named {
        _rid: String,
    }
    let problem = match serde_json::from_str(result.get()) {
        Ok(Named { _rid: id }) if id != *last => {
            last.clone_from(&id);
            return Ok(id);
        }
        Ok(_) => "a `JOIN` gives several with the same; select the array, and `.flatten()` it",
        Err(_) => "write `SELECT *`, or add `c._rid` to what it selects",
    };
    Err(Error::setting(format!(
        "a job with a checkpoint knows each result of a query by its `_rid`: {problem}"
    )))
}

impl<T: DeserializeOwned + Send + 'static> Source for QuerySource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Query {
            container, query, ..
        } = &self.query;
        let query = query.clone()?;
        let page = (u32::try_from(self.query.page).ok()).filter(|&it| it <= 10_000_000);
        let page = page
            .and_then(NonZeroU32::new)
            .ok_or_else(|| Error::setting("a query's `page` must be from 1 to 10,000,000 items"))?;
        let named = serde_json::to_vec(&(&container.database, &container.name, &query))?;
        require_same_query(setup, "cosmos", &named)?;
        self.open = Some(Open {
            client: container.open().await?.0,
            query,
            page,
            has_checkpoint: setup.resume().is_some(),
        });
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let open = self.open.as_ref().expect("a source is opened first");
        let mut out = out.positions::<Position>()?;
        let resumed = out.resume_after().map(|it| Mark::clone(&it.0));
        let Mark { mut token, done } = resumed.unwrap_or_default();
        let (mut pages, mut earlier, mut last) =
            (None, HashSet::<_>::from_iter(done), String::new());
        loop {
            let mut call = self.query.container.resilience().source.start();
            let page = loop {
                let page = open.next_page(&mut pages, token.as_deref());
                match call
                    .attempt(async { page.await.map_err(judge_query) })
                    .await
                {
                    Ok(page) => break page,
                    Err(error) => call.retry(error).await.map_err(Error::from)?,
                }
            };
            let Some((mut results, next)) = page else {
                return Ok(());
            };
            let mut done = Vec::from_iter(earlier.iter().cloned());
            let before = done.len();
            if open.has_checkpoint {
                for result in std::mem::take(&mut results) {
                    let id = identify(&result, &mut last)?;
                    if !earlier.remove(&id) {
                        done.push(id);
                        results.push(result);
                    }
                }
            }
            let token = token.replace(next);
            let mark = Arc::new(Mark { token, done });
            for (result, place) in results.iter().zip(before..) {
                let (json, position) = (result.get(), Position(mark.clone(), place + 1));
                match (
                    json::parse("an item", json.as_bytes()),
                    mark.done.get(place),
                ) {
                    (Ok(item), Some(id)) => out.send_as(item, Identity::from(id), position).await?,
                    (Ok(item), None) => out.send(item, position).await?,
                    (Err(error), _) => out.reject(json, error, position).await?,
                }
            }
        }
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.container).finish()
    }
}

impl<T> fmt::Debug for QuerySource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.query.fmt(f)
    }
}
