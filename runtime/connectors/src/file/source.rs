//! The source node of any format. One block is parsed while the one before it is sent.
//! Reading further ahead was slower, since the threads then contend for the allocator.
//!
//! A record's position is the offset of its end in the decoded text. A resumed run splits the text
//! again as far as that, which works in any encoding and through any adapter.

use std::path::Path;
use std::sync::Arc;

use steadline::{Failure, Node, Output, Setup, Source, SourceNode};
use tokio::task::{JoinHandle, spawn_blocking};

use super::input::{Fingerprint, Opened};
use super::meter::Meter;
use super::{FileError, Input, Problem, Text, node_name, off_thread};

/// A block ends with whichever of these it reaches first.
const BLOCK_RECORDS: usize = 4096;
const BLOCK_BYTES: u64 = 256 << 10;

/// The records of an open file. An `Err` means that the file cannot be read any further.
pub(crate) trait Records: Send + 'static {
    type Item: Send + 'static;

    /// Moves to the next record, or returns `false` at the end.
    fn advance(&mut self) -> Result<bool, Problem>;

    /// What the current record holds, or `None` if it is to be passed over.
    fn parse(&mut self) -> Result<Option<Entry<Self::Item>>, Problem>;

    /// The line on which the current record starts.
    fn line(&mut self) -> u64;

    /// How much text lies before the end of the current record.
    fn offset(&self) -> u64;
}

/// An item, or a malformed record's text and what is wrong with it.
pub(crate) type Entry<T, E = Problem> = Result<T, Box<(String, E)>>;

#[cold]
pub(crate) fn malformed(raw: &[u8], problem: Problem) -> Box<(String, Problem)> {
    Box::new((String::from_utf8_lossy(raw).into(), problem))
}

pub(crate) fn source<R: Records>(
    input: Input,
    begin: impl Fn(Text, &Input) -> Result<R, Problem> + Send + Sync + 'static,
) -> SourceNode<impl Source<Item = R::Item, Raw = String>> {
    let name = node_name(&input.path);
    let source = FileSource {
        input,
        begin: Arc::new(begin),
        open: None,
    };
    Node::source(name, source)
}

struct FileSource<R, Begin> {
    input: Input,
    begin: Arc<Begin>,
    open: Option<(R, Arc<Meter>)>,
}

impl<R, Begin> Source for FileSource<R, Begin>
where
    R: Records,
    Begin: Fn(Text, &Input) -> Result<R, Problem> + Send + Sync + 'static,
{
    type Item = R::Item;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (input, begin, resume) = (self.input.clone(), self.begin.clone(), setup.resume());
        let saved = resume
            .as_ref()
            .map(|it| it.saved::<Fingerprint>(setup.node()));
        let (saved, resumable) = (saved.transpose()?.flatten(), resume.is_some());
        let (open, fingerprint) = off_thread(&self.input.path, move || {
            let Opened { text, fingerprint } = input.open(resumable)?;
            if saved.is_some() && saved != fingerprint {
                return Err(Problem::InputChanged);
            }
            let meter = text.meter();
            Ok(((begin(text, &input)?, meter), fingerprint))
        })
        .await?;
        if let Some(resume) = resume {
            resume.on_save(setup.node(), move |_| Ok(fingerprint));
        }
        self.open = Some(open);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<R::Item>) -> Result<(), Failure> {
        let (records, meter) = self.open.take().expect("a source is opened first");
        let mut out = out.positions::<u64>()?;
        let cursor = Cursor {
            records,
            path: self.input.path.as_path().into(),
            skip_to: out.resume_after().copied().unwrap_or(0),
        };
        let mut next = Ok(Some(cursor.next_block()));
        while let Some(reading) = next? {
            let Block { entries, rest } = reading.await?;
            next = rest.map(|rest| rest.map(Cursor::next_block));
            let length = meter.text_length();
            for (end, entry) in entries {
                match entry {
                    Ok(item) => out.send(item, end).await?,
                    Err(record) => out.reject(record.0, record.1, end).await?,
                }
                if let Some(length) = length {
                    out.progress(end, length.max(end));
                }
            }
        }
        Ok(())
    }
}

struct Cursor<R> {
    records: R,
    path: Arc<Path>,
    /// The position of the last record that an earlier run settled.
    skip_to: u64,
}

struct Block<R: Records> {
    entries: Entries<R::Item>,
    /// What follows them: more records, the end, or an error.
    rest: Result<Option<Cursor<R>>, FileError>,
}

/// Records, each with its position.
type Entries<T> = Vec<(u64, Entry<T, FileError>)>;

impl<R: Records> Cursor<R> {
    fn next_block(mut self) -> JoinHandle<Block<R>> {
        spawn_blocking(move || {
            let mut entries = Vec::with_capacity(BLOCK_RECORDS);
            let rest = match self.fill(&mut entries) {
                Ok(more) => Ok(more.then_some(self)),
                Err(problem) => Err(self.locate(problem)),
            };
            Block { entries, rest }
        })
    }

    /// Returns `false` at the end of the file.
    fn fill(&mut self, entries: &mut Entries<R::Item>) -> Result<bool, Problem> {
        let mut offset = self.records.offset();
        let limit = offset + BLOCK_BYTES;
        while entries.len() < BLOCK_RECORDS && offset < limit {
            let (skipping, more) = (offset < self.skip_to, self.records.advance()?);
            offset = self.records.offset();
            if skipping && (!more || offset > self.skip_to) {
                return Err(Problem::InputChanged);
            } else if !more {
                return Ok(false);
            } else if !skipping && let Some(entry) = self.records.parse()? {
                let entry = entry.map_err(|it| Box::new((it.0, self.locate(it.1))));
                entries.push((offset, entry));
            }
        }
        Ok(true)
    }

    fn locate(&mut self, problem: Problem) -> FileError {
        problem.at(&self.path, self.records.line())
    }
}
