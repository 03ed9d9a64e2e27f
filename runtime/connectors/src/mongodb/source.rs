//! The source: a cursor in the order of `_id`.

use ::mongodb::bson::{Document, RawDeserializer, RawDocument, doc};
use ::mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use steadline::Identity;

use super::document::id_of;
use super::error::{judge, misfit};
use super::{Backend, Handle};
use crate::Error;
use crate::digits::careful::Careful;
use crate::digits::long::{UNROUNDED, Watch};
use crate::documents::{DocumentSource, Query, Reader, flawed};

/// A query, on its way to being a source. Made by [`Collection::scan`](super::Collection::scan).
///
/// It is no snapshot. A document that matches throughout is read exactly once. A page is 5,000
/// documents unless set, and at most 16 MiB.
pub type Scan = Query<Find>;

/// The body of a source made from a [`Scan`].
pub type ScanSource<T> = DocumentSource<Find, T>;

impl Scan {
    /// Fetches only some fields, as in `doc! { "name": 1 }`. The `_id` always comes too.
    pub fn project(mut self, projection: Document) -> Self {
        self.reader.projection = projection;
        self
    }
}

pub struct Find {
    pub(super) filter: Document,
    pub(super) projection: Document,
}

impl Reader for Find {
    const PAGE: usize = 5_000;

    type Store = Backend;
    type Cursor = RawBatchCursor;
    type Page = RawBatch;
    type Document = RawDocument;
    /// The bytes of a document that has only an `_id`, which keep its exact type.
    type Position = Vec<u8>;

    fn fingerprint(&self, database: &str, name: &str) -> Result<Vec<u8>, Error> {
        if (self.projection.keys()).any(|name| name.split('.').next() == Some("_id")) {
            let problem = "a scan's projection must not name `_id`, which it needs as it is";
            return Err(Error::setting(problem));
        }
        let query = doc! { "database": database, "collection": name, "filter": &self.filter };
        query.to_vec().map_err(judge)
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

    #[inline]
    fn decode<T: DeserializeOwned>(document: &RawDocument) -> Result<T, Error> {
        const UNFIT: &str = "a document does not fit its type";
        let read = || T::deserialize(Careful(RawDeserializer::new(document.as_bytes())?));
        let (long, item) = (Watch::new(), read().map_err(|it| misfit(UNFIT, it))?);
        match long.saw_rounding(|| read().is_err().into()) {
            true => Err(flawed(format!("{UNFIT}: expected {UNROUNDED}"))),
            false => Ok(item),
        }
    }
}

fn no_id() -> Error {
    Error::setting("MongoDB sent a document with no `_id` to resume from")
}
