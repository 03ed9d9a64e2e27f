//! What can be wrong with a file or a record, in words that hold none of its values.

use std::borrow::Cow;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use steadline::{Classify, Failure, Summary, Verdict};

/// A file that cannot be read or written, or a record in it that is malformed. It is the cause of a
/// file node's [`Error`](crate::Error), and is found with `downcast_ref`.
///
/// It names the file, the line and the column, and never quotes a value. An [`io::Error`], or the
/// message of your own `Serialize` or `Deserialize`, is in turn its cause.
#[derive(Classify)]
pub struct FileError {
    path: PathBuf,
    line: Option<u64>,
    source: Problem,
}

impl FileError {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line on which the record starts, from 1, if the error is about one record.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.source)?;
        match self.source.io() {
            Some(cause) if is_private(cause) => write!(f, ": {}", cause.kind()),
            Some(cause) => write!(f, ": {cause}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileError({self})")
    }
}

impl Error for FileError {
    /// It leaves out a cause whose text it has shown.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source
            .source()
            .filter(|_| self.source.io().is_none_or(is_private))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot be read")]
    Read(#[source] io::Error),
    #[error("cannot be written")]
    Write(#[from] io::Error),
    #[error("cannot be written, since an earlier write to it failed")]
    Torn,
    #[error("the `encoding` is not a known label, such as \"windows-1252\"")]
    UnknownEncoding,
    #[error("holds bytes that are not valid text; save the file as UTF-8, or set `encoding`")]
    NotText,
    #[error("a record is longer than {0} bytes; if that is right, raise `max_record`")]
    TooLong(usize),
    #[error("is not a regular file")]
    NotRegular,
    #[error("is being written by another run or node")]
    InUse,
    #[error("is also written by the job's checkpoint; give each a path of its own")]
    IsCheckpoint,
    #[error(
        "would last only if the run completed, but its items come from a source that discards them \
         as they are written, such as a queue or a replay; use `append` in place of `sink`"
    )]
    NotLasting,
    #[error("has been moved or replaced while it was being written")]
    Replaced,
    #[cfg(feature = "csv")]
    #[error(
        "was begun with another delimiter or audience; use those again, or delete the checkpoint to \
         start again"
    )]
    OtherStyle,
    #[error("is not a regular file, so a job with a checkpoint could not read it again")]
    NotResumable,
    #[error(
        "has changed since the checkpoint was made, or is read with other options; put it back, \
         or delete the checkpoint to start again"
    )]
    InputChanged,
    #[error(
        "no longer holds what the job wrote before its checkpoint; delete the checkpoint to start \
         again"
    )]
    OutputChanged,
    #[error(
        "another job has added to it since this one stopped, so this job's last lines cannot be \
         taken back; delete the checkpoint to start again"
    )]
    AppendedByAnother,
    #[error("no file is there, or matches that")]
    NoFiles,
    #[error("is not a valid glob: {0}")]
    BadGlob(&'static str),
    #[error(
        "the files that are left to read have changed since the checkpoint was made; put them back, \
         or delete the checkpoint to start again"
    )]
    FilesChanged,
    #[error("already holds the parts of another job; remove them, or set `append` to add to them")]
    HasParts,
    #[error(
        "has lost parts that this job wrote; restore them, or delete the checkpoint to start again"
    )]
    LostParts,
    #[error(
        "is named as a compressed file, which a crash in the middle of an append would spoil; use \
         `sink`, or `Parts` with `append`"
    )]
    CompressedAppend,
    #[error(transparent)]
    Format(Summary),
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[cfg(feature = "csv")]
    #[error(transparent)]
    Csv(#[from] crate::csv::Fault),
    #[cfg(feature = "jsonl")]
    #[error("the dead letter has format version {0}, which this release cannot read")]
    Version(u32),
    #[cfg(feature = "jsonl")]
    #[error("is being replayed by another run or node")]
    BeingReplayed,
    #[cfg(feature = "jsonl")]
    #[error(
        "has no place beside it to note which letters are replayed; with `at_least_once` none is needed"
    )]
    NoMemory(#[source] io::Error),
}

impl Problem {
    /// The error of a whole file. It is no item's fault, so it is never `Permanent`.
    pub(crate) fn at(self, path: &Path, line: impl Into<Option<u64>>) -> crate::Error {
        let judged = (self.io()).map(|it| Failure::from(io::Error::from(it.kind())).verdict());
        let verdict = judged.filter(|&it| it != Verdict::Permanent);
        self.judged(verdict.unwrap_or(Verdict::Fatal), path, line.into())
    }

    /// The error of one record or item.
    pub(crate) fn of_item(self, path: &Path, line: Option<u64>) -> crate::Error {
        match self {
            #[cfg(feature = "csv")]
            Self::Csv(crate::csv::Fault::OtherHeader) => self.at(path, line),
            _ => self.judged(Verdict::Permanent, path, line),
        }
    }

    fn judged(self, verdict: Verdict, path: &Path, line: Option<u64>) -> crate::Error {
        let (path, source) = (path.to_owned(), self);
        crate::Error::of(verdict, FileError { path, line, source })
    }

    fn io(&self) -> Option<&io::Error> {
        match self {
            Self::Read(cause) | Self::Write(cause) => Some(cause),
            #[cfg(feature = "jsonl")]
            Self::NoMemory(cause) => Some(cause),
            _ => None,
        }
    }
}

/// An adapter's own message may quote what it read.
fn is_private(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| !inner.is::<Summary>())
}

/// Why a record and a type do not fit each other.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Unfit {
    pub(crate) reason: Cow<'static, str>,
    #[source]
    message: Option<TypesMessage>,
}

/// What a type's own serde code said, which may quote the value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TypesMessage(String);

impl Unfit {
    pub(crate) fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            reason: reason.into(),
            message: None,
        }
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self {
            message: Some(TypesMessage(message.to_string())),
            ..Self::new("the value was refused")
        }
    }
}

impl serde::ser::Error for Unfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::refused(message)
    }
}
