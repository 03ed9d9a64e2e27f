//! The source node of any format. One block is parsed while the one before it is sent.

use std::sync::Arc;

use steadline::{Failure, Node, Output, Setup, Source, SourceNode};
use tokio::task::{JoinHandle, spawn_blocking};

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

pub(crate) enum Entry<T, E = Box<Problem>> {
    Item(T),
    Malformed(String, E),
}

impl<T> Entry<T> {
    pub(crate) fn new(parsed: Result<T, Problem>, raw: &[u8]) -> Self {
        match parsed {
            Ok(item) => Self::Item(item),
            Err(problem) => Self::Malformed(String::from_utf8_lossy(raw).into(), problem.into()),
        }
    }
}

pub(crate) fn source<R: Records>(
    input: Input,
    begin: impl Fn(Text, &Input) -> Result<R, Problem> + Send + Sync + 'static,
) -> SourceNode<impl Source<Item = R::Item, Raw = String>> {
    let name = node_name(&input.path);
    let source = FileSource {
        input,
        begin: Arc::new(begin),
        records: None,
    };
    Node::source(name, source)
}

struct FileSource<R, Begin> {
    input: Input,
    begin: Arc<Begin>,
    records: Option<R>,
}

impl<R, Begin> Source for FileSource<R, Begin>
where
    R: Records,
    Begin: Fn(Text, &Input) -> Result<R, Problem> + Send + Sync + 'static,
{
    type Item = R::Item;
    type Raw = String;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (input, begin) = (self.input.clone(), self.begin.clone());
        let open = move || {
            let records = input.open().and_then(|text| begin(text, &input));
            records.map_err(|problem| problem.at(&input.path, None))
        };
        self.records = Some(off_thread(open).await?);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<R::Item>) -> Result<(), Failure> {
        let records = self.records.take().expect("a source is opened first");
        let mut next = Some(Block::read(records, self.input.clone()));
        while let Some(reading) = next.take() {
            let Block { entries, rest } = reading.await?;
            let failure = match rest {
                Ok(rest) => {
                    next = rest.map(|records| Block::read(records, self.input.clone()));
                    None
                }
                Err(failure) => Some(failure),
            };
            for entry in entries {
                match entry {
                    Entry::Item(item) => out.send(item).await?,
                    Entry::Malformed(raw, error) => out.reject(raw, *error).await?,
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

struct Block<R: Records> {
    entries: Vec<Entry<R::Item, Box<FileError>>>,
    /// What follows them: more records, the end, or an error.
    rest: Result<Option<R>, FileError>,
}

impl<R: Records> Block<R> {
    fn read(mut records: R, input: Input) -> JoinHandle<Self> {
        spawn_blocking(move || {
            let mut entries = Vec::with_capacity(BLOCK_RECORDS);
            let end = records.offset() + BLOCK_BYTES;
            let mut fill = || {
                while entries.len() < BLOCK_RECORDS && records.offset() < end {
                    if !records.advance()? {
                        return Ok(false);
                    }
                    entries.extend(records.parse()?.map(|entry| match entry {
                        Entry::Item(item) => Entry::Item(item),
                        Entry::Malformed(raw, problem) => {
                            Entry::Malformed(raw, problem.at(&input.path, records.line()).into())
                        }
                    }));
                }
                Ok::<_, Problem>(true)
            };
            let rest = match fill() {
                Ok(more) => Ok(more.then_some(records)),
                Err(problem) => Err(problem.at(&input.path, records.line())),
            };
            Self { entries, rest }
        })
    }
}
