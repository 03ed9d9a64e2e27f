//! The source: one cursor, which after a failure is opened again at the end of its last page.

use std::fmt;
use std::marker::PhantomData;

use futures_util::future::try_join;
use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::checkpoint::Positioned;
use steadline::{Failure, Identity, Node, Output, ReadPolicy, Setup, Source, SourceNode};
use twox_hash::XxHash3_64;

use crate::Error;

/// How many documents are decoded before they are sent together.
const BURST: usize = 256;

/// A query of a store.
pub trait Reader: Send + Sync + 'static {
    /// It begins the key under which a checkpoint holds the query's digest.
    const STORE: &'static str;

    type Handle: Send + Sync;
    type Cursor: Send;
    type Page: Send + Sync;
    /// One that does not fit its type is rejected in its owned form.
    type Document: ToOwned<Owned: Send + 'static> + Sync + ?Sized;
    type Position: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    fn policy(&self) -> &ReadPolicy;

    /// Everything on which the meaning of a position depends. It fails if the query is not valid.
    fn fingerprint(&self) -> Result<Vec<u8>, Error>;

    fn open(&self) -> impl Future<Output = Result<Self::Handle, Error>> + Send;

    /// A cursor over what comes `after`, with so many documents in a `page`.
    fn cursor(
        &self,
        handle: &Self::Handle,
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

/// The body of a source that reads a document store.
pub struct DocumentSource<R: Reader, T> {
    reader: R,
    page: usize,
    handle: Option<R::Handle>,
    is_saved: bool,
    item: PhantomData<fn() -> T>,
}

type Raw<R> = <<R as Reader>::Document as ToOwned>::Owned;

/// A job with no checkpoint has no use for positions.
type Out<'a, R, T> = Positioned<'a, T, Option<<R as Reader>::Position>, Raw<R>>;

impl<R: Reader, T: DeserializeOwned + Send + 'static> DocumentSource<R, T> {
    pub(crate) fn node(name: String, page: usize, reader: R) -> SourceNode<Self> {
        let source = Self {
            reader,
            page,
            handle: None,
            is_saved: false,
            item: PhantomData,
        };
        Node::source(name, source)
    }

    async fn fetch(
        &self,
        cursor: &mut Option<R::Cursor>,
        after: Option<&R::Position>,
    ) -> Result<Option<R::Page>, Error> {
        let handle = self.handle.as_ref().expect("a source is opened first");
        let mut call = self.reader.policy().start();
        loop {
            // The cursor is put back only if it has given a page.
            let attempt = async {
                let mut open = match cursor.take() {
                    Some(open) => open,
                    None => self.reader.cursor(handle, self.page as u32, after).await?,
                };
                let page = R::next(&mut open, self.is_saved).await?;
                *cursor = Some(open);
                Ok::<_, Error>(page)
            };
            match call.attempt(attempt).await {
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
        if !(1..=10_000_000).contains(&self.page) {
            return Err(
                Error::setting("a source's `page` must be from 1 to 10,000,000 documents").into(),
            );
        }
        let digest = XxHash3_64::oneshot(&self.reader.fingerprint()?);
        if let Some(resume) = setup.resume() {
            let key = format!("{} source {}", R::STORE, setup.node());
            if resume.saved::<u64>(&key)?.is_some_and(|it| it != digest) {
                let problem = "the source's query has changed since the checkpoint was made; \
                    put it back, or delete the checkpoint to start again";
                return Err(Error::setting(problem).into());
            }
            resume.on_save(key, move |_| Ok(digest));
            self.is_saved = true;
        }
        self.handle = Some(self.reader.open().await?);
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

impl<R: Reader, T> fmt::Debug for DocumentSource<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DocumentSource").field(&R::STORE).finish()
    }
}
