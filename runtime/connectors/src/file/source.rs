//! The source node of any format. One block is parsed while the one before it is sent.
//! Reading further ahead was slower, since the threads then contend for the allocator. A pipe's
//! block is also sent as far as it has got whenever the pipe is about to be read.
//!
//! A record's position is the offset of its end in the decoded text. A resumed run splits the text
//! again as far as that, which works in any encoding and through any adapter.

use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::{fs, io, mem};

use steadline::checkpoint::Positioned;
use steadline::{Closed, Failure, Node, Output, Setup, Source, SourceNode};
use tokio::sync::mpsc;

use super::input::{Fingerprint, Opened};
use super::meter::Meter;
use super::pipe::start_reading;
use super::{FileError, Input, Problem, Text, lock, node_name, off_thread};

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
pub(crate) type Entry<T> = Result<T, Box<(String, Problem)>>;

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
    open: Option<Open<R>>,
}

struct Open<R> {
    records: R,
    meter: Arc<Meter>,
    is_pipe: bool,
    bell: mpsc::Receiver<()>,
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
        let path = input.path.clone();
        let metadata = off_thread(&input.path, || fs::metadata(path).map_err(Problem::Read));
        let is_pipe = !metadata.await?.is_file();
        let (rope, bell) = mpsc::channel(1);
        let opening = start_reading(is_pipe, move || {
            let Opened { text, fingerprint } = input.open(resumable, is_pipe.then_some(rope))?;
            if saved.is_some() && saved != fingerprint {
                return Err(Problem::InputChanged);
            }
            Ok((text.meter(), begin(text, &input)?, fingerprint))
        })?;
        let (meter, records, fingerprint) =
            (opening.await?).map_err(|problem| problem.at(&self.input.path, None))?;
        if let Some(resume) = resume {
            resume.on_save(setup.node(), move |_| Ok(fingerprint));
        }
        self.open = Some(Open {
            records,
            meter,
            is_pipe,
            bell,
        });
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<R::Item>) -> Result<(), Failure> {
        let Open {
            records,
            meter,
            is_pipe,
            mut bell,
        } = self.open.take().expect("a source is opened first");
        let mut out = out.positions::<u64>()?;
        let (parsed, mut block) = (Arc::default(), Block::default());
        let cursor = Cursor {
            records,
            path: self.input.path.as_path().into(),
            skip_to: out.resume_after().copied().unwrap_or(0),
            is_pipe,
        };
        let mut parsing = pin!(cursor.parse_into(&parsed)?);
        loop {
            let rest = poll_fn(|cx| match parsing.as_mut().poll(cx) {
                Poll::Ready(rest) => Poll::Ready(Some(rest)),
                Poll::Pending if bell.poll_recv(cx) == Poll::Ready(Some(())) => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            });
            let rest = rest.await.transpose()?;
            mem::swap(&mut block, &mut *lock(&parsed));
            let end = match rest.map(Result::transpose) {
                None => None,
                Some(Some(Ok(cursor))) => {
                    parsing.set(cursor.parse_into(&parsed)?);
                    None
                }
                Some(Some(Err(error))) => Some(Err(error.into())),
                Some(None) => Some(Ok(())),
            };
            block.send(&mut out, meter.text_length()).await?;
            if let Some(end) = end {
                return end;
            }
        }
    }
}

/// Records that have been parsed and not yet sent, each with its position.
struct Block<T> {
    items: Vec<(T, u64)>,
    rejected: Vec<Rejected>,
}

struct Rejected {
    /// How many of the block's items come before it.
    after: usize,
    raw: String,
    error: FileError,
    end: u64,
}

impl<T> Block<T> {
    /// Empties the block. `length` is that of the whole text.
    async fn send(
        &mut self,
        out: &mut Positioned<'_, T, u64>,
        length: Option<u64>,
    ) -> Result<(), Closed> {
        let count = self.items.len();
        let (mut items, mut rejected) = (self.items.drain(..), self.rejected.drain(..));
        loop {
            let next = rejected.next();
            let behind = next.as_ref().map_or(0, |it| count - it.after);
            while let ready @ 1.. = items.len() - behind {
                let mut done = 0;
                let mut some = (&mut items).take(ready).inspect(|(_, end)| done = *end);
                out.send_some(&mut some).await?;
                if let Some(length) = length {
                    out.progress(done, length.max(done));
                }
            }
            match next {
                Some(it) => out.reject(it.raw, it.error, it.end).await?,
                None => return Ok(()),
            }
        }
    }
}

impl<T> Default for Block<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            rejected: Vec::new(),
        }
    }
}

struct Cursor<R> {
    records: R,
    path: Arc<Path>,
    /// The position of the last record that an earlier run settled.
    skip_to: u64,
    is_pipe: bool,
}

/// What follows a block: more records, the end, or an error.
type Rest<R> = Result<Option<Cursor<R>>, FileError>;

impl<R: Records> Cursor<R> {
    /// Starts on the next block.
    fn parse_into(
        mut self,
        block: &Arc<Mutex<Block<R::Item>>>,
    ) -> io::Result<impl Future<Output = Result<Rest<R>, Failure>> + use<R>> {
        let block = block.clone();
        start_reading(self.is_pipe, move || match self.fill(&block) {
            Ok(more) => Ok(more.then_some(self)),
            Err(problem) => Err(self.locate(problem)),
        })
    }

    /// Returns `false` at the end of the file.
    fn fill(&mut self, block: &Mutex<Block<R::Item>>) -> Result<bool, Problem> {
        let mut offset = self.records.offset();
        let (limit, mut count, mut held) = (offset + BLOCK_BYTES, 0, None);
        while count < BLOCK_RECORDS && offset < limit {
            let (skipping, more) = (offset < self.skip_to, self.records.advance()?);
            offset = self.records.offset();
            if skipping && (!more || offset > self.skip_to) {
                return Err(Problem::InputChanged);
            } else if !more {
                return Ok(false);
            } else if !skipping && let Some(entry) = self.records.parse()? {
                let block = held.get_or_insert_with(|| lock(block));
                let after = block.items.len();
                match entry {
                    Ok(item) => block.items.push((item, offset)),
                    Err(record) => block.rejected.push(Rejected {
                        after,
                        raw: record.0,
                        error: self.locate(record.1),
                        end: offset,
                    }),
                }
                count += 1;
                // A pipe's records are taken while it waits for the next.
                held.take_if(|_| self.is_pipe);
            }
        }
        Ok(true)
    }

    fn locate(&mut self, problem: Problem) -> FileError {
        problem.at(&self.path, self.records.line())
    }
}
