//! The source: a cursor in the order of `_id`.

use std::fmt;

use ::mongodb::bson::{Document, RawDocument, doc};
use ::mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use steadline::{Identity, ReadPolicy, SourceNode};

use super::document::{decode, id_of};
use super::error::judge;
use super::{Collection, Handle};
use crate::Error;
use crate::documents::{DocumentSource, Reader};

/// A query, on its way to being a source. Made by [`Collection::scan`].
///
/// It is no snapshot. A document that matches throughout is read exactly once.
#[must_use]
pub struct Scan {
    pub(super) collection: Collection,
    pub(super) filter: Document,
    pub(super) projection: Document,
    pub(super) page: usize,
}

/// The body of a source made from a [`Scan`].
pub type ScanSource<T> = DocumentSource<Scan, T>;

impl Scan {
    /// Fetches only some fields, as in `doc! { "name": 1 }`. The `_id` always comes too.
    pub fn project(self, projection: Document) -> Self {
        Self { projection, ..self }
    }

    /// How many documents are fetched at a time, unless they come to 16 MiB first; 5,000 unless set.
    pub fn page(self, page: usize) -> Self {
        Self { page, ..self }
    }

    /// Sends each document as a `T`. One that does not fit is rejected whole.
    pub fn source<T: DeserializeOwned + Send + 'static>(self) -> SourceNode<ScanSource<T>> {
        ScanSource::node(self.collection.name.clone(), self.page, self)
    }
}

impl Reader for Scan {
    const STORE: &str = "mongodb";

    type Handle = Handle;
    type Cursor = RawBatchCursor;
    type Page = RawBatch;
    type Document = RawDocument;
    /// The bytes of a document that has only an `_id`, which keep its exact type.
    type Position = Vec<u8>;

    fn policy(&self) -> &ReadPolicy {
        &self.collection.resilience().source
    }

    fn fingerprint(&self) -> Result<Vec<u8>, Error> {
        if (self.projection.keys()).any(|name| name.split('.').next() == Some("_id")) {
            let problem = "a scan's projection must not name `_id`, which it needs as it is";
            return Err(Error::setting(problem));
        }
        let Collection { database, name, .. } = &self.collection;
        let query = doc! { "database": database, "collection": name, "filter": &self.filter };
        query.to_vec().map_err(judge)
    }

    async fn open(&self) -> Result<Handle, Error> {
        self.collection.open().await
    }

    async fn cursor(
        &self,
        of: &Handle,
        page: u32,
        after: Option<&Vec<u8>>,
    ) -> Result<RawBatchCursor, Error> {
        let mut filter = self.filter.clone();
        if let Some(after) = after {
            let mut after = Document::from_reader(&after[..]).map_err(judge)?;
            // A plain `$gt` would pass over every `_id` of another type.
            let later = doc! { "$gt": ["$_id", { "$literal": after.remove("_id") }] };
            filter = doc! { "$and": [filter, { "$expr": later }] };
        }
        let find = of.find(filter).projection(self.projection.clone());
        let find = find.sort(doc! { "_id": 1 }).batch_size(page);
        find.batch().await.map_err(judge)
    }

    async fn next(cursor: &mut RawBatchCursor, _: bool) -> Result<Option<RawBatch>, Error> {
        cursor.try_next().await.map_err(judge)
    }

    fn documents(page: &RawBatch) -> Result<Vec<&RawDocument>, Error> {
        let values = page.doc_slices().map_err(judge)?.into_iter();
        let documents = values.map(|it| it.ok()?.as_document());
        documents.collect::<Option<_>>().ok_or_else(no_id)
    }

    fn end(page: &RawBatch, last: Option<&RawDocument>) -> Result<Option<Vec<u8>>, Error> {
        last.map(|it| Ok(Self::position(page, 0, it)?.1))
            .transpose()
    }

    fn position(_: &RawBatch, _: usize, of: &RawDocument) -> Result<(Identity, Vec<u8>), Error> {
        let id = id_of(of).ok_or_else(no_id)?.into_bytes();
        Ok((Identity::from(&id), id))
    }

    fn decode<T: DeserializeOwned>(document: &RawDocument) -> Result<T, Error> {
        decode(document)
    }
}

fn no_id() -> Error {
    Error::setting("MongoDB sent a document with no `_id` to resume from")
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scan").field(&self.collection).finish()
    }
}
