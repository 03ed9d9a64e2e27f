//! The source: one cursor, which after a failure is opened again at the end of its last page.

use std::fmt;
use std::future::ready;
use std::marker::PhantomData;

use futures_util::future::try_join;
use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::checkpoint::Positioned;
use steadline::{Failure, Identity, Node, Output, Setup, Source, SourceNode};
use twox_hash::XxHash3_64;

use super::{Collection, Store, boxed};
use crate::Error;

/// How many documents are decoded before they are sent together.
const BURST: usize = 256;

/// A query of a store.
pub trait Reader: Send + Sync + 'static {
    /// How many documents a page has unless the user says.
    const PAGE: usize;

    type Store: Store;
    type Cursor: Send;
    type Page: Send + Sync;
    /// One that does not fit its type is rejected in its owned form.
    type Document: ToOwned<Owned: Send + 'static> + Sync + ?Sized;
    type Position: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Everything on which the meaning of a position depends. It fails if the query is not valid.
    fn fingerprint(&self, database: &str, name: &str) -> Result<Vec<u8>, Error>;

    /// A cursor over what comes `after`, with so many documents in a `page`.
    fn cursor(
        &self,
        handle: &Handle<Self>,
        page: u32,
        after: Option<&Self::Position>,
    ) -> impl Future<Output = Result<Self::Cursor, Error>> + Send;

    /// The next page. Its documents will be asked for their positions only if the job `is_saved`.
    fn next(
        cursor: &mut Self::Cursor,
        is_saved: bool,
    ) -> impl Future<Output = Result<Option<Self::Page>, Error>> + Send;

    fn documents(page: &Self::Page) -> Result<Vec<&Self::Document>, Error>;

    /// Where the next page begins, unless that is where this one did. `last` is its last document.
    fn end(
        page: &Self::Page,
        last: Option<&Self::Document>,
    ) -> Result<Option<Self::Position>, Error>;

    /// Of the document that has this place in its page.
    fn position(
        page: &Self::Page,
        place: usize,
        document: &Self::Document,
    ) -> Result<(Identity, Self::Position), Error>;

    fn decode<T: DeserializeOwned>(document: &Self::Document) -> Result<T, Error>;
}

/// A query, on its way to being a source.
#[must_use]
pub struct Query<R: Reader> {
    collection: Collection<R::Store>,
    pub(crate) reader: R,
    page: usize,
}

impl<R: Reader> Query<R> {
    pub(crate) fn new(collection: Collection<R::Store>, reader: R) -> Self {
        Self {
            collection,
            reader,
            page: R::PAGE,
        }
    }

    /// How many documents are fetched at a time, unless they come to the store's limit in bytes first.
    pub fn page(self, page: usize) -> Self {
        Self { page, ..self }
    }

    /// Sends each document as a `T`. One that does not fit is rejected whole.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<DocumentSource<R, T>> {
        let source = DocumentSource {
            query: self,
            handle: None,
            is_saved: false,
            item: PhantomData,
        };
        Node::source(source.query.collection.name.clone(), source)
    }
}

/// The body of a source made from a [`Query`].
pub struct DocumentSource<R: Reader, T> {
    query: Query<R>,
    handle: Option<Handle<R>>,
    is_saved: bool,
    item: PhantomData<fn() -> T>,
}

type Handle<R> = <<R as Reader>::Store as Store>::Handle;

type Raw<R> = <<R as Reader>::Document as ToOwned>::Owned;

/// A job with no checkpoint has no use for positions.
type Out<'a, R, T> = Positioned<'a, T, Option<<R as Reader>::Position>, Raw<R>>;

impl<R: Reader, T: DeserializeOwned + Send + 'static> DocumentSource<R, T> {
    async fn fetch(
        &self,
        cursor: &mut Option<R::Cursor>,
        after: Option<&R::Position>,
    ) -> Result<Option<R::Page>, Error> {
        let handle = self.handle.as_ref().expect("a source is opened first");
        let Query { reader, page, .. } = &self.query;
        let mut call = self.query.collection.resilience().source.start();
        loop {
            // The cursor is put back only if it has given a page.
            let attempt = async {
                let mut open = match cursor.take() {
                    Some(open) => open,
                    None => reader.cursor(handle, *page as u32, after).await?,
                };
                let page = R::next(&mut open, self.is_saved).await?;
                *cursor = Some(open);
                Ok::<_, Error>(page)
            };
            match call.attempt(boxed(attempt)).await {
                Ok(page) => return Ok(page),
                Err(error) => call.retry(error).await?,
            }
        }
    }

    async fn send(
        &self,
        page: &R::Page,
        documents: &[&R::Document],
        out: &mut Out<'_, R, T>,
    ) -> Result<(), Failure> {
        let (mut ready, mut documents) = (Vec::new(), documents.iter().enumerate());
        while documents.len() > 0 {
            let mut unfit = None;
            for (place, &document) in documents.by_ref().take(BURST) {
                let (identity, position) = match self.is_saved {
                    true => R::position(page, place, document).map(|it| (it.0, Some(it.1)))?,
                    false => (Identity::from(0), None),
                };
                match R::decode(document) {
                    Ok(item) => ready.push((item, identity, position)),
                    Err(error) => {
                        unfit = Some((document.to_owned(), error, position));
                        break;
                    }
                }
            }
            let mut items = ready.drain(..);
            while items.len() > 0 {
                out.send_some_as(&mut items).await?;
            }
            if let Some((raw, error, position)) = unfit {
                out.reject(raw, error, position).await?;
            }
        }
        Ok(())
    }
}

impl<R: Reader, T: DeserializeOwned + Send + 'static> Source for DocumentSource<R, T> {
    type Item = T;
    type Raw = Raw<R>;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Query {
            collection,
            reader,
            page,
        } = &self.query;
        if !(1..=10_000_000).contains(page) {
            return Err(
                Error::setting("a source's `page` must be from 1 to 10,000,000 documents").into(),
            );
        }
        let fingerprint = reader.fingerprint(&collection.database, &collection.name)?;
        let digest = XxHash3_64::oneshot(&fingerprint);
        if let Some(resume) = setup.resume() {
            let key = format!("{} source {}", R::Store::NAME, setup.node());
            if resume.saved::<u64>(&key)?.is_some_and(|it| it != digest) {
                let problem = "the source's query has changed since the checkpoint was made; \
                    put it back, or delete the checkpoint to start again";
                return Err(Error::setting(problem).into());
            }
            resume.on_save(key, move |_| Ok(digest));
            self.is_saved = true;
        }
        self.handle = Some(collection.open(|it| ready(Ok(it))).await?);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T, Raw<R>>) -> Result<(), Failure> {
        let mut out: Out<'_, R, T> = out.positions()?;
        let (mut cursor, mut after) = (None, out.resume_after().cloned().flatten());
        let mut next = self.fetch(&mut cursor, after.as_ref()).await?;
        while let Some(page) = next {
            let documents = R::documents(&page)?;
            after = R::end(&page, documents.last().copied())?.or(after);
            // A page that fails does not stop the documents of the one before.
            let ahead = async { Ok(self.fetch(&mut cursor, after.as_ref()).await) };
            next = (try_join(ahead, self.send(&page, &documents, &mut out)).await?).0?;
        }
        Ok(())
    }
}

impl<R: Reader> fmt::Debug for Query<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.collection).finish()
    }
}

impl<R: Reader, T> fmt::Debug for DocumentSource<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.query.fmt(f)
    }
}
