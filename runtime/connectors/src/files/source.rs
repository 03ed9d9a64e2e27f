//! The source node for any number of files, in any format and place. One thread parses them in turn.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use steadline::checkpoint::Positioned;
use steadline::{Closed, Failure, Node, Output, Setup, Source, SourceNode};
use tokio::sync::mpsc;

use super::contents::{Fetch, Pending, ReadAhead, SMALL};
use super::listing::{Began, Listing};
use super::records::Parsed;
use super::{Compression, Contents, Format, Location, Records};
use crate::Error;
use crate::file::{FileRecords, Landmark, Outlet, Problem, node_name, start_reading};

const FILES_AHEAD: usize = 16;
const BLOCKS_AHEAD: usize = 4;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    /// The digest of the files that are left.
    files: u64,
    /// The format's own position in the first of those.
    after: u64,
    from: Landmark,
}

/// Reads a file, each file in a folder, or each that a glob matches, in the order of their names.
///
/// The files are those that are there when the job first starts. A resumed run does not open the ones
/// that are finished.
pub fn source<T: for<'de> Deserialize<'de> + Send + 'static>(
    location: impl Into<Location>,
    format: impl Format,
) -> SourceNode<FileRecords<T>> {
    let location = location.into();
    let name = node_name(&location.shown());
    Node::source(name, FileRecords::new(Files::new(location, format)))
}

/// As [`source`], but one local file is read by `one`, which also takes a pipe and knows a file by its
/// contents.
#[cfg(any(feature = "csv", feature = "jsonl"))]
pub(crate) fn text_source<T: DeserializeOwned + Send + 'static>(
    location: Location,
    format: impl Format,
    one: impl Source<Item = T, Raw = String>,
) -> SourceNode<FileRecords<T>> {
    struct Either<One, F, T> {
        one: One,
        many: Files<F, T>,
        is_one: bool,
    }

    impl<One, F, T> Source for Either<One, F, T>
    where
        One: Source<Item = T, Raw = String>,
        F: Format,
        T: DeserializeOwned + Send + 'static,
    {
        type Item = T;
        type Raw = String;

        async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
            let location = self.many.location.clone();
            let is_one = tokio::task::spawn_blocking(move || location.is_one_local_file());
            self.is_one = is_one.await?;
            match self.is_one {
                true => self.one.open(setup).await,
                false => self.many.open(setup).await,
            }
        }

        async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
            match self.is_one {
                true => self.one.read(out).await,
                false => self.many.read(out).await,
            }
        }
    }

    let name = node_name(&location.shown());
    let (many, is_one) = (Files::new(location, format), false);
    Node::source(name, FileRecords::new(Either { one, many, is_one }))
}

struct Files<F, T> {
    location: Location,
    format: Arc<F>,
    listing: Option<Arc<Listing>>,
    item: PhantomData<fn() -> T>,
}

impl<F, T> Files<F, T> {
    fn new(location: Location, format: F) -> Self {
        Self {
            location,
            format: format.into(),
            listing: None,
            item: PhantomData,
        }
    }
}

impl<F: Format, T: DeserializeOwned + Send + 'static> Source for Files<F, T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let resume = setup.resume();
        let saved = resume.as_ref().map(|it| it.saved::<Began>(setup.node()));
        let saved = saved.transpose()?.flatten();
        let listing = Listing::of(&self.location, saved).await?;
        let began = self.listing.insert(listing.into()).began;
        if let Some(resume) = resume {
            resume.on_save(setup.node(), move |_| io::Result::Ok(began));
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let listing = self.listing.clone().expect("a source is opened first");
        let mut out = out.positions::<Position>()?;
        let start = out.resume_after().copied().unwrap_or(Position {
            files: listing.began.files,
            ..Position::default()
        });
        let Some(first) = listing.digests.iter().position(|&it| it == start.files) else {
            let shown = self.location.shown();
            return Err(Problem::FilesChanged.at(&shown, None).into());
        };
        let ((fetches, mut to_fetch), (blocks, to_send)) =
            (mpsc::unbounded_channel(), mpsc::channel(BLOCKS_AHEAD));
        let parser = Parser {
            location: self.location.clone(),
            listing: listing.clone(),
            ahead: ReadAhead::new(listing.clone(), fetches.clone()),
            fetches,
            blocks,
        };
        let format = self.format.clone();
        // Not on the blocking pool, since it waits for as long as the pipeline is full.
        let parsed = start_reading(true, move || parser.parse(&*format, first, start))?;

        let (mut sending, mut reads) = (pin!(send(&listing, to_send, &mut out)), Vec::new());
        let serve_and_send = poll_fn(|cx| {
            while let Poll::Ready(Some(fetch)) = to_fetch.poll_recv(cx) {
                let (store, file) = (self.location.store(), &listing.files[fetch.file]);
                reads.push((store.read(file, fetch.range, fetch.room), fetch.reply));
            }
            for place in (0..reads.len()).rev() {
                if let Poll::Ready(bytes) = reads[place].0.as_mut().poll(cx)? {
                    _ = reads.remove(place).1.send(bytes);
                }
            }
            sending.as_mut().poll(cx)
        });
        serve_and_send.await?;
        Ok(parsed.await??)
    }
}

/// What the parsing thread has. Once the run has ended, both channels are closed and it stops.
struct Parser<T> {
    location: Location,
    listing: Arc<Listing>,
    fetches: mpsc::UnboundedSender<Fetch>,
    ahead: Arc<Mutex<ReadAhead>>,
    blocks: mpsc::Sender<Parsed<T>>,
}

impl<T: DeserializeOwned + Send + 'static> Parser<T> {
    /// Blocks until every file from `first` on is parsed.
    fn parse(self, format: &impl Format, first: usize, start: Position) -> Result<(), Error> {
        let mut start = Some((start.after, start.from));
        let mut files = (first..self.listing.files.len()).map(|file| self.open(file));
        let mut ahead = VecDeque::from_iter(files.by_ref().take(FILES_AHEAD));
        while let Some(file) = ahead.pop_front() {
            ahead.extend(files.next());
            let path = file.0.path.clone();
            let parsed = self.parse_file(format, file, start.take().unwrap_or_default());
            parsed.map_err(|error| match error.downcast::<Error>() {
                Ok(error) => error,
                Err(error) => Problem::Read(error).at(&path, None),
            })?;
        }
        Ok(())
    }

    fn open(&self, file: usize) -> (Contents, Option<Pending>) {
        let object = &self.listing.files[file];
        let contents = Contents {
            path: self.location.store().shown(&object.name).into(),
            file,
            size: object.size,
            fetches: self.fetches.clone(),
            ahead: self.ahead.clone(),
            whole: None,
            taken: Arc::default(),
        };
        let is_small = (1..=SMALL).contains(&object.size);
        let whole = is_small.then(|| contents.ask(0..object.size));
        (contents, whole)
    }

    fn parse_file(
        &self,
        format: &impl Format,
        (mut file, whole): (Contents, Option<Pending>),
        start: (u64, Landmark),
    ) -> io::Result<()> {
        Compression::check_length(&file.path, file.size)?;
        file.whole = whole.map(Pending::wait).transpose()?;
        let mut records = Records::new(file.clone(), start, self.blocks.clone());
        let read = format.read(file, start.0, &mut records);
        let sent = records.end(read.is_ok());
        read.and(sent)
    }
}

async fn send<T: Send + 'static>(
    listing: &Listing,
    mut blocks: mpsc::Receiver<Parsed<T>>,
    out: &mut Positioned<'_, T, Position>,
) -> Result<(), Failure> {
    let mut starts = vec![0];
    for file in &listing.files {
        starts.push(starts[starts.len() - 1] + file.size);
    }
    while let Some(mut parsed) = blocks.recv().await {
        let (file, next) = (parsed.file, parsed.file + 1);
        let mut in_file = InFile {
            out,
            digests: [listing.digests[file], listing.digests[next]],
            landmark: parsed.landmark,
            last: parsed.block.end().filter(|_| parsed.is_last),
        };
        parsed.block.send(&mut in_file, None).await?;
        let done = match parsed.is_last {
            true => starts[next],
            false => starts[next].min(starts[file] + parsed.taken),
        };
        out.progress(done, starts[listing.files.len()]);
    }
    Ok(())
}

/// Turns the positions within one file into the source's.
struct InFile<'a, 'b, T> {
    out: &'a mut Positioned<'b, T, Position>,
    /// Of the files from this one on, and of those after it.
    digests: [u64; 2],
    landmark: Landmark,
    /// The position of the file's last record, if that is among these.
    last: Option<u64>,
}

impl<T> InFile<'_, '_, T> {
    fn positions(&self) -> impl Fn(u64) -> Position + use<T> {
        let ([files, later], from, last) = (self.digests, self.landmark, self.last);
        move |after| match Some(after) == last {
            true => Position {
                files: later,
                ..Position::default()
            },
            false => Position { files, after, from },
        }
    }
}

impl<T: Send + 'static> Outlet<T> for InFile<'_, '_, T> {
    async fn send_some(
        &mut self,
        items: &mut (impl ExactSizeIterator<Item = (T, u64)> + Send),
    ) -> Result<(), Closed> {
        let position = self.positions();
        let mut items = items.map(|(item, end)| (item, position(end)));
        self.out.send_some(&mut items).await
    }

    async fn reject(&mut self, raw: String, error: Error, end: u64) -> Result<(), Closed> {
        let position = self.positions()(end);
        self.out.reject(raw, error, position).await
    }

    fn reclaim(&mut self, spent: &mut Vec<T>) {
        self.out.reclaim(spent);
    }

    fn count_skipped(&mut self, records: u64) {
        self.out.count_skipped(records);
    }

    fn progress(&mut self, _: u64, _: u64) {}
}
