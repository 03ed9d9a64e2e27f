//! The source: one cursor in the order of `_id`, which is opened again after the last one read.

use std::fmt;
use std::marker::PhantomData;

use ::mongodb::bson::{Document, RawDocument, RawDocumentBuf, doc};
use ::mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use futures_util::TryStreamExt;
use futures_util::future::try_join;
use serde::de::DeserializeOwned;
use steadline::checkpoint::Positioned;
use steadline::{Failure, Identity, Node, Output, Setup, Source, SourceNode};

use super::document::{decode, id_of};
use super::error::judge;
use super::{Collection, Handle};
use crate::Error;
use crate::kit::require_same_query;

/// How many documents are decoded before they are sent together.
const BURST: usize = 256;

/// A query, on its way to being a source. Made by [`Collection::scan`].
///
/// It is no snapshot. A document that matches throughout is read exactly once.
#[must_use]
pub struct Scan {
    collection: Collection,
    filter: Document,
    projection: Option<Document>,
    page: usize,
}

/// The bytes of a document that has only an `_id`, which keep its exact type.
type Position = Vec<u8>;

impl Scan {
    pub(super) fn new(collection: Collection, filter: Document) -> Self {
        Self {
            collection,
            filter,
            projection: None,
            page: 5_000,
        }
    }

    /// Fetches only some fields, as in `doc! { "name": 1 }`. The `_id` always comes too.
    pub fn project(mut self, projection: Document) -> Self {
        self.projection = Some(projection);
        self
    }

    /// How many documents are fetched at a time, unless they come to 16 MiB first; 5,000 unless set.
    pub fn page(mut self, documents: usize) -> Self {
        self.page = documents;
        self
    }

    /// Sends each document as a `T`. One that does not fit is rejected whole.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<ScanSource<T>> {
        let name = self.collection.name.clone();
        let source = ScanSource {
            scan: self,
            handle: None,
            is_saved: false,
            item: PhantomData,
        };
        Node::source(name, source)
    }

    fn problem(&self) -> Option<&'static str> {
        let mut projected = self.projection.iter().flat_map(Document::keys);
        if !(1..=10_000_000).contains(&self.page) {
            Some("a scan's `page` must be from 1 to 10,000,000 documents")
        } else if projected.any(|name| name.split('.').next() == Some("_id")) {
            Some("a scan's projection must not name `_id`, which it needs as it is")
        } else {
            None
        }
    }

    async fn fetch(
        &self,
        handle: &Handle,
        cursor: &mut Option<RawBatchCursor>,
        after: Option<&Position>,
    ) -> Result<Option<RawBatch>, Error> {
        let mut call = self.collection.resilience().source.start();
        loop {
            let page = self.next_page(handle, cursor, after);
            match call.attempt(async { page.await.map_err(judge) }).await {
                Ok(page) => return Ok(page),
                Err(error) => call.retry(error).await?,
            }
        }
    }

    /// Takes `cursor`, and puts it back only if it has given a page.
    async fn next_page(
        &self,
        handle: &Handle,
        cursor: &mut Option<RawBatchCursor>,
        after: Option<&Position>,
    ) -> ::mongodb::error::Result<Option<RawBatch>> {
        let mut open = match cursor.take() {
            Some(open) => open,
            None => {
                let mut filter = self.filter.clone();
                if let Some(after) = after {
                    let id = Document::from_reader(&after[..])?.remove("_id");
                    // A plain `$gt` would pass over every `_id` of another type.
                    let later = doc! { "$expr": { "$gt": ["$_id", { "$literal": id }] } };
                    filter = doc! { "$and": [filter, later] };
                }
                let mut find = handle.find(filter).sort(doc! { "_id": 1 });
                if let Some(projection) = &self.projection {
                    find = find.projection(projection.clone());
                }
                find.batch_size(self.page as u32).batch().await?
            }
        };
        let page = open.try_next().await?;
        *cursor = Some(open);
        Ok(page)
    }
}

/// The body of a source made from a [`Scan`].
pub struct ScanSource<T> {
    scan: Scan,
    handle: Option<Handle>,
    is_saved: bool,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + Send + 'static> Source for ScanSource<T> {
    type Item = T;
    type Raw = RawDocumentBuf;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (scan, collection) = (&self.scan, &self.scan.collection);
        if let Some(problem) = scan.problem() {
            return Err(Error::setting(problem).into());
        }
        let query = doc! {
            "database": &collection.database,
            "collection": &collection.name,
            "filter": &scan.filter,
        };
        let query = query.to_vec().map_err(|it| judge(it.into()))?;
        require_same_query(setup, "mongodb", &query)?;
        self.handle = Some(collection.open().await?);
        self.is_saved = setup.resume().is_some();
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T, RawDocumentBuf>) -> Result<(), Failure> {
        let (scan, handle) = (
            &self.scan,
            self.handle.as_ref().expect("a source is opened first"),
        );
        let mut out = out.positions::<Position>()?;
        let (mut cursor, mut after) = (None, out.resume_after().cloned());
        let mut next = scan.fetch(handle, &mut cursor, after.as_ref()).await?;
        while let Some(page) = next {
            let documents = page.doc_slices().map_err(judge)?.into_iter();
            let documents = documents
                .map(|it| it.ok()?.as_document())
                .collect::<Option<Vec<_>>>();
            let documents = documents.ok_or_else(no_id)?;
            after = documents
                .last()
                .map(|it| position(it))
                .transpose()?
                .or(after);
            // A page that fails does not stop the documents of the one before.
            let ahead = async { Ok(scan.fetch(handle, &mut cursor, after.as_ref()).await) };
            next = try_join(ahead, send(&documents, self.is_saved, &mut out))
                .await?
                .0?;
        }
        Ok(())
    }
}

/// Positions go with the documents only if the job `is_saved` in a checkpoint.
async fn send<T: DeserializeOwned + Send + 'static>(
    documents: &[&RawDocument],
    is_saved: bool,
    out: &mut Positioned<'_, T, Position, RawDocumentBuf>,
) -> Result<(), Failure> {
    let (mut ready, mut documents) = (Vec::new(), documents.iter().copied());
    while documents.len() > 0 {
        let mut unfit = None;
        for document in documents.by_ref().take(BURST) {
            match decode(document) {
                Ok(item) if is_saved => {
                    let id = position(document)?;
                    ready.push((item, Identity::from(&id), id));
                }
                Ok(item) => ready.push((item, Identity::from(0), Position::new())),
                Err(error) => {
                    unfit = Some((document, error));
                    break;
                }
            }
        }
        let mut items = ready.drain(..);
        while items.len() > 0 {
            out.send_some_as(&mut items).await?;
        }
        if let Some((document, error)) = unfit {
            out.reject(document.to_owned(), error, position(document)?)
                .await?;
        }
    }
    Ok(())
}

fn position(document: &RawDocument) -> Result<Position, Error> {
    Ok(id_of(document).ok_or_else(no_id)?.into_bytes())
}

fn no_id() -> Error {
    Error::setting("MongoDB sent a document with no `_id` to resume from")
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scan").field(&self.collection).finish()
    }
}

impl<T> fmt::Debug for ScanSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(f)
    }
}
