//! The source: a query, which resumes from the continuation token of a page.
//!
//! A page can come back different after a resume, since the container may have changed and the service
//! cuts pages as it likes. A count within the page could then pass over an item, so a position names
//! the items of its page that are done.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use azure_data_cosmos::FeedScope;
use azure_data_cosmos::feed::{ContinuationToken, QueryPageIterator};
use azure_data_cosmos::options::{FeedOptions, MaxItemCountHint, QueryOptions};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use steadline::{Identity, Verdict};

use super::client::{Backend, Handle};
use super::error::judge_query;
use crate::documents::{self, DocumentSource, Reader};
use crate::{Error, json};

/// A query, on its way to being a source. Made by [`Container::query`](super::Container::query).
///
/// A page is 1,000 results unless set, and at most 4 MB. A result that is rejected has its JSON as the
/// raw text. In a job with a checkpoint, each must have its `_rid`, as with `SELECT *` or
/// `SELECT c._rid, c.name`.
pub type Query = documents::Query<Statement>;

/// The body of a source made from a [`Query`].
pub type QuerySource<T> = DocumentSource<Statement, T>;

/// The error is that of a parameter, which fails the run as the source opens.
pub struct Statement(pub(super) Result<azure_data_cosmos::Query, Error>);

pub struct Cursor {
    pages: QueryPageIterator<Box<RawValue>>,
    /// Where the next page begins.
    next: Mark,
    /// The `_rid` of the latest result.
    last: String,
}

pub struct Page {
    results: Vec<Box<RawValue>>,
    /// The last of its `done` are those of the results.
    mark: Arc<Mark>,
    next: Mark,
}

/// Where to read from, and the `_rid`s of the items after that which are not to be sent again.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
struct Mark {
    token: Option<String>,
    done: Vec<String>,
}

/// A [`Mark`] that has only the first so many of its `done`, so that a page's items can share one.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Mark")]
pub struct Position(Arc<Mark>, usize);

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
    /// Gives a parameter, such as `@status`, its value.
    pub fn bind(mut self, name: &str, value: impl Serialize) -> Self {
        self.reader.0 = self.reader.0.and_then(|query| {
            // The SDK would send a NaN as `null`.
            json::to_vec(&[&value]).map_err(|it| Error::of(Verdict::Fatal, it))?;
            query.with_parameter(name, value).map_err(judge_query)
        });
        self
    }
}

impl Reader for Statement {
    const PAGE: usize = 1_000;

    type Store = Backend;
    type Cursor = Cursor;
    type Page = Page;
    type Document = str;
    type Position = Position;

    fn fingerprint(&self, database: &str, name: &str) -> Result<Vec<u8>, Error> {
        json::to_vec(&(database, name, self.0.clone()?)).map_err(|it| Error::of(Verdict::Fatal, it))
    }

    async fn cursor(
        &self,
        (client, _): &Handle,
        page: u32,
        after: Option<&Position>,
    ) -> Result<Cursor, Error> {
        let next = after.map(|it| Mark::clone(&it.0)).unwrap_or_default();
        let mut feed = FeedOptions::default().with_max_fan_out(u32::MAX);
        feed.max_item_count = NonZeroU32::new(page).map(MaxItemCountHint::Limit);
        feed.continuation_token = next.token.clone().map(ContinuationToken::from_string);
        let options = Some(QueryOptions::default().with_feed_options(feed));
        let items = client.query_items(self.0.clone()?, FeedScope::full_container(), options);
        let pages = Box::pin(items).await.map_err(judge_query)?.into_pages();
        Ok(Cursor {
            pages,
            next,
            last: String::new(),
        })
    }

    async fn next(cursor: &mut Cursor, is_saved: bool) -> Result<Option<Page>, Error> {
        let Some(page) = cursor.pages.try_next().await.map_err(judge_query)? else {
            return Ok(None);
        };
        let token = cursor.pages.to_continuation_token().map_err(judge_query)?;
        let (mut mark, mut results) = (std::mem::take(&mut cursor.next), page.into_items());
        let mut earlier = HashSet::<_>::from_iter(mark.done.iter().cloned());
        if is_saved {
            for result in std::mem::take(&mut results) {
                let id = identify(&result, &mut cursor.last)?;
                if !earlier.remove(&id) {
                    mark.done.push(id);
                    results.push(result);
                }
            }
        }
        cursor.next.token = Some(token.as_str().to_owned());
        cursor.next.done = Vec::from_iter(earlier);
        let (mark, next) = (Arc::new(mark), cursor.next.clone());
        Ok(Some(Page {
            results,
            mark,
            next,
        }))
    }

    fn documents(page: &Page) -> Result<Vec<&str>, Error> {
        Ok(page.results.iter().map(|it| it.get()).collect())
    }

    fn end(page: &Page, _: Option<&str>) -> Result<Option<Position>, Error> {
        Ok(Some(page.next.clone().into()))
    }

    fn position(
        Page { results, mark, .. }: &Page,
        place: usize,
        _: &str,
    ) -> Result<(Identity, Position), Error> {
        let place = mark.done.len() - results.len() + place;
        Ok((
            (&mark.done[place]).into(),
            Position(mark.clone(), place + 1),
        ))
    }

    fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
        json::parse("an item", json.as_bytes()).map_err(|it| Error::of(Verdict::Permanent, it))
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
