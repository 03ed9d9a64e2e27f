//! Reads a file of dead letters back as items.
//!
//! With no checkpoint, each letter is remembered as its item is settled. With one, a resume may take
//! back what was written, so they are all remembered once the job is complete.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use steadline::checkpoint::Positioned;
use steadline::{Closed, Failure, Node, Output, Settlement, Setup, Source, SourceNode, Tracked};
use twox_hash::XxHash3_128;

use super::letter::{Contents, Envelope, VERSION};
use super::memory::Memory;
use super::replay::{Replay, Sieve};
use crate::Error;
use crate::file::{
    Entry, FileSource, Input, Outlet, Problem, Records, input_options, lock, node_name, off_thread,
};
use crate::jsonl::{Lines, from_line};

/// The file that a [`Replay`] reads.
#[derive(Debug)]
pub struct FromFile {
    input: Input,
}

impl Replay {
    /// Names a [`DeadLetterFile`](super::DeadLetterFile). It is opened when the run starts, and left as
    /// it is: what has been replayed is noted in the folder `NAME.replayed`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let input = Input::new(path.into());
        Self::of(FromFile { input })
    }

    input_options!(from.input);

    /// The node. It rejects a line that is damaged, or whose item is no longer a valid `T`.
    pub fn source<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> SourceNode<impl Source<Item = T, Raw = String> + use<T>> {
        let source = Replaying {
            parser: parser::<T>,
            input: self.from.input.clone(),
            sieve: self.sieve::<T>(),
            file: None,
            memory: None,
            at_the_end: None,
        };
        Node::source(node_name(&self.from.input.path), source)
    }
}

/// An item, and the digest of its letter.
type Letter<T> = (T, u128);
type Parsed<T> = Result<Option<Entry<Letter<T>>>, Problem>;

struct Replaying<Parse> {
    parser: fn(Sieve, Arc<HashSet<u128>>) -> Parse,
    input: Input,
    sieve: Sieve,
    file: Option<FileSource<Lines<Parse>>>,
    memory: Option<Arc<Mutex<Memory>>>,
    /// In a job with a checkpoint, the letters of all its runs.
    at_the_end: Option<Vec<u128>>,
}

fn parser<T: DeserializeOwned>(
    sieve: Sieve,
    done: Arc<HashSet<u128>>,
) -> impl FnMut(&[u8]) -> Parsed<T> + Send + use<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    sieve.start();
    let letter = move |line: &[u8]| {
        let (envelope, digest) = (from_line::<Envelope>(line)?, XxHash3_128::oneshot(line));
        let item = (sieve.passes(&envelope, done.contains(&digest))).then(|| from_line(line));
        Ok(item.transpose()?.map(|Contents { item }| (item, digest)))
    };
    move |line| match from_line(line) {
        Ok(Versioned { version }) if version != VERSION => Err(Problem::Version(version)),
        versioned => Ok(versioned
            .and_then(|_| letter(line))
            .map_err(Box::new)
            .transpose()),
    }
}

fn digests<T: Send + 'static>(
    input: &Input,
    parse: impl FnMut(&[u8]) -> Parsed<T> + Send + 'static,
) -> Result<Vec<u128>, Problem> {
    let (mut lines, mut all) = (
        Lines::new(input.text()?, input.max_record, parse),
        Vec::new(),
    );
    while lines.advance()? {
        all.extend(
            lines
                .parse()?
                .and_then(Result::ok)
                .map(|(_, digest)| digest),
        );
    }
    Ok(all)
}

async fn remember(
    memory: Arc<Mutex<Memory>>,
    path: &Path,
    letters: Vec<u128>,
) -> Result<(), Failure> {
    off_thread(path, move || Ok(lock(&memory).note(&letters)?)).await
}

impl<T, Parse> Source for Replaying<Parse>
where
    T: Send + 'static,
    Parse: FnMut(&[u8]) -> Parsed<T> + Send + 'static,
{
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (input, sieve, mut done) = (self.input.clone(), self.sieve.clone(), Arc::default());
        let parser = self.parser;
        if !sieve.at_least_once {
            let (input, sieve, is_resumable) =
                (input.clone(), sieve.clone(), setup.resume().is_some());
            let open = move || {
                let (memory, done) = Memory::open(&input.path, &sieve.choice())?;
                let done = Arc::new(done);
                let all = is_resumable.then(|| digests(&input, parser(sieve, done.clone())));
                Ok((Some(Arc::new(memory.into())), done, all.transpose()?))
            };
            self.memory = None;
            (self.memory, done, self.at_the_end) = off_thread(&self.input.path, open).await?;
        }
        let max_record = input.max_record;
        let begin = move |text, _| {
            Ok(Lines::new(
                text,
                max_record,
                parser(sieve.clone(), done.clone()),
            ))
        };
        self.file
            .insert(FileSource::new(input, begin))
            .open(setup)
            .await
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let file = self.file.as_mut().expect("a source is opened first");
        let Some(memory) = self.memory.clone().filter(|_| self.at_the_end.is_none()) else {
            let out = out.positions::<u64>()?;
            let skip_to = out.resume_after().copied();
            return file.read_into(&mut Way::Positions(out), skip_to).await;
        };
        let path = Arc::<Path>::from(self.input.path.as_path());
        let out = out.track(move |letters: Vec<Option<u128>>, settlement| {
            let (memory, path) = (memory.clone(), path.clone());
            async move {
                match settlement {
                    Settlement::Settled => {
                        remember(memory, &path, letters.into_iter().flatten().collect()).await
                    }
                    _ => Ok(()),
                }
            }
        });
        file.read_into(&mut Way::Tokens(out), None).await
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        self.sieve.finish();
        match (self.memory.take(), self.at_the_end.take()) {
            (Some(memory), Some(letters)) if completed => {
                remember(memory, &self.input.path, letters).await
            }
            _ => Ok(()),
        }
    }
}

enum Way<'a, T> {
    Positions(Positioned<'a, T, u64>),
    /// A line that is rejected has none, so that it is tried again once its type is mended.
    Tokens(Tracked<'a, T, Option<u128>>),
}

impl<T: Send + 'static> Outlet<Letter<T>> for Way<'_, T> {
    async fn send_some(
        &mut self,
        letters: &mut (impl ExactSizeIterator<Item = (Letter<T>, u64)> + Send),
    ) -> Result<(), Closed> {
        for ((item, digest), end) in letters {
            match self {
                Self::Positions(out) => out.send(item, end).await?,
                Self::Tokens(out) => out.send(item, &digest.to_le_bytes(), Some(digest)).await?,
            }
        }
        Ok(())
    }

    async fn reject(&mut self, raw: String, error: Error, end: u64) -> Result<(), Closed> {
        match self {
            Self::Positions(out) => out.reject(raw, error, end).await,
            Self::Tokens(out) => out.reject(raw, error, None).await,
        }
    }

    fn progress(&mut self, done: u64, total: u64) {
        if let Self::Positions(out) = self {
            out.progress(done, total);
        }
    }
}
