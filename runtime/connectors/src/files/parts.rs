//! The sink node for a folder of files, in any format and place.
//!
//! A part is one batch. It is put together in memory and stored with one call, so it is whole or
//! absent, a repeat does no harm, and a kill leaves no upload half done.

use std::marker::PhantomData;
use std::slice;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use steadline::{BatchSink, BatchSinkNode, Context, Drafter, Failure, Mark, Node, Setup};
use tokio::task::spawn_blocking;

use super::series::{PREFIX, Series};
use super::{Compression, Format, Location};
use crate::file::{Problem, Refused, node_name};
use crate::kit::lock;
use crate::{Error, survey};

/// One part is compressed while the one before it is stored.
const AT_ONCE: usize = 2;
/// The parts in memory together hold fewer than a source may be ahead of its checkpoint.
const ROWS: usize = 250_000;
const LINGER: Duration = Duration::from_secs(60);
const MAX_SIZE: usize = 1 << 30;
/// The most items that a format is given at once.
const SLICE: usize = 1024;

/// A sink that writes its items to a folder, as one file after another.
///
/// An item is settled only when its part is complete. A resumed job first removes the parts that are
/// past its checkpoint, so each row is there once.
#[derive(Debug, Clone)]
#[must_use]
pub struct Parts<F> {
    folder: Location,
    format: F,
    compression: Compression,
    size: usize,
    appends: bool,
}

impl<F: Format> Parts<F> {
    /// Names the folder, which is made with the first part.
    pub fn new(folder: impl Into<Location>, format: F) -> Self {
        Self {
            folder: folder.into(),
            format,
            compression: Compression::Plain,
            size: 32 << 20,
            appends: false,
        }
    }

    /// Compresses each part with gzip.
    #[cfg(feature = "gzip")]
    pub fn gzip(mut self) -> Self {
        self.compression = Compression::Gzip;
        self
    }

    /// Compresses each part with zstd.
    #[cfg(feature = "zstd")]
    pub fn zstd(mut self) -> Self {
        self.compression = Compression::Zstd;
        self
    }

    /// About how many bytes of items, before compression, end a part: 32 MiB unless set, and at most
    /// 1 GiB. The node's `batch` and `linger` end one too, at 250,000 items or after a minute.
    pub fn part_size(mut self, bytes: usize) -> Self {
        self.size = bytes;
        self
    }

    /// Adds to the parts that other jobs have written. Without this, a folder that has any is refused.
    pub fn append(mut self) -> Self {
        self.appends = true;
        self
    }

    /// The node, which is named after the folder.
    pub fn sink<T: Serialize + Sync + 'static>(
        self,
    ) -> BatchSinkNode<impl BatchSink<Item = T> + use<T, F>> {
        let name = node_name(&self.folder.shown());
        let sink = PartSink {
            parts: Arc::new(self),
            folder: None,
            item: PhantomData,
        };
        Node::batch_sink(name, ROWS, sink)
            .linger(LINGER)
            .concurrency(AT_ONCE)
    }

    fn check(&self) -> Result<(), Error> {
        if !(1..=MAX_SIZE).contains(&self.size) {
            return Err(Error::setting("`part_size` must be from 1 byte to 1 GiB"));
        } else if F::IS_COMPRESSED && !self.compression.is_plain() {
            return Err(Error::setting(
                "this format compresses its own files, so it takes neither `gzip` nor `zstd`",
            ));
        }
        self.format.begin().map(drop)
    }

    /// Adds `items` to a part. One that cannot be encoded is left out.
    fn encode<T: Serialize>(&self, part: &mut Part<F::Draft>, items: &[T]) {
        if self.format.encode(&mut part.draft, items).is_err() {
            for (place, item) in (part.items..).zip(items) {
                if let Err(why) = self.format.encode(&mut part.draft, slice::from_ref(item)) {
                    let error = Problem::Format(why).of_item(&self.folder.shown(), None);
                    part.refused.add(place, error);
                }
            }
        }
        part.items += items.len();
    }
}

/// A part that is being put together.
struct Part<Draft> {
    draft: Draft,
    items: usize,
    refused: Refused,
}

/// The folder of a sink that is open.
struct Folder {
    location: Location,
    path: String,
    series: Series,
    /// Parts whose items are sent again. They are removed only once the run has begun, since another
    /// node may yet refuse it.
    stale: Mutex<Vec<String>>,
}

impl Folder {
    /// Notes the stale parts of earlier runs, and says whether it holds any part at all.
    async fn look(&self) -> Result<bool, Error> {
        let files = self.location.store().list(&self.path, false).await?;
        let names = files.iter().map(|it| &it.name[self.path.len()..]);
        if self.series.is_gone(names.clone()) {
            return Err(Problem::LostParts.at(&self.location.shown(), None));
        }
        let stale = names.clone().filter(|it| self.series.is_stale(it));
        lock(&self.stale).extend(stale.map(|it| format!("{}{it}", self.path)));
        Ok(names.into_iter().any(|it| it.starts_with(PREFIX)))
    }

    async fn remove_stale(&self) -> Result<(), Error> {
        let next = || lock(&self.stale).pop();
        while let Some(name) = next() {
            self.location.store().delete(&name).await?;
        }
        Ok(())
    }
}

struct PartSink<T, F> {
    parts: Arc<Parts<F>>,
    folder: Option<Arc<Folder>>,
    item: PhantomData<fn(&T)>,
}

impl<T: Serialize + Sync + 'static, F: Format> BatchSink for PartSink<T, F> {
    type Item = T;

    fn drafter(&self) -> Option<Drafter<T>> {
        let (parts, for_begin) = (self.parts.clone(), self.parts.clone());
        let begin = move || {
            for_begin.format.begin().map(|draft| Part {
                draft,
                items: 0,
                refused: Refused::default(),
            })
        };
        let add = move |part: &mut Result<_, Error>, items: &[T]| {
            if let Ok(part) = part {
                items
                    .chunks(SLICE)
                    .for_each(|items| parts.encode(part, items));
            }
            items.iter().map(survey::size).sum()
        };
        let drafter = Drafter::new(begin, add).max_bytes(self.parts.size);
        Some(drafter.replacing_items())
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            parts: self.parts.clone(),
            folder: self.folder.clone(),
            item: PhantomData,
        })
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.parts.check()?;
        let location = &self.parts.folder;
        let folder = Folder {
            location: location.clone(),
            path: location.as_folder()?,
            series: Series::open(setup)?,
            stale: Mutex::default(),
        };
        if folder.look().await? && !folder.series.is_resumed() && !self.parts.appends {
            return Err(Problem::HasParts.at(&location.shown(), None).into());
        }
        self.folder = Some(folder.into());
        Ok(())
    }

    async fn write(&mut self, _: &[T], cx: &Context) -> Result<(), Failure> {
        let folder = self.folder.as_deref().expect("a sink is opened first");
        cx.tie();
        let ordinal = cx.places().map(|it| it.ordinal).min().unwrap_or(0);
        let (stem, suffix) = (folder.series.next(ordinal), self.parts.compression.suffix());
        let name = format!("{}{stem}.{}{suffix}", folder.path, F::EXTENSION);
        folder.remove_stale().await?;

        let Part {
            draft,
            items,
            refused,
        } = cx.draft::<Result<Part<F::Draft>, Error>>()?;
        if refused.leaves_any_of(items) {
            let parts = self.parts.clone();
            let finish = move || parts.compression.member(parts.format.finish(draft)?);
            let unwritten = |it| Problem::Write(it).at(&folder.location.store().shown(&name), None);
            let bytes = (spawn_blocking(finish).await.fatal()?.map_err(unwritten)).fatal()?;
            // A checkpoint takes parts back, and nothing does for a message that is delivered again.
            if cx.is_tracked() {
                cx.begin_write().await?;
            }
            folder
                .location
                .store()
                .write(&name, bytes.into_owned().into())
                .await?;
            folder.series.stored(ordinal);
        }
        refused.outcome(items, true)
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        // The last upload of a run that was killed may have landed since this one looked.
        if let Some(folder) = (self.folder.take()).filter(|it| completed && it.series.is_resumed())
        {
            folder.look().await?;
            folder.remove_stale().await?;
        }
        Ok(())
    }
}
