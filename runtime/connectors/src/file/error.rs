//! What can be wrong with a file or a record, in words that hold none of its values.

use std::borrow::Cow;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use steadline::{Classify, Summary};

/// A file that cannot be read or written, or a record in it that is malformed.
///
/// It names the file, the line and the column, and never quotes a value. An [`io::Error`], or the
/// message of your own `Serialize` or `Deserialize`, is its [`source`](Error::source).
#[derive(Classify)]
pub struct FileError {
    located: Arc<Located>,
    /// Events and reports find it here. It is kept from `source()`, where it would only repeat.
    source: Summary,
}

#[derive(Debug)]
struct Located {
    path: PathBuf,
    line: Option<u64>,
    problem: Problem,
}

impl FileError {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.located.path
    }

    /// The line on which the record starts, from 1, if the error is about one record.
    pub fn line(&self) -> Option<u64> {
        self.located.line
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.located, f)
    }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl fmt::Debug for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileError({self})")
    }
}

impl Error for FileError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.located.source()
    }
}

impl Error for Located {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.problem.source()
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
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[cfg(feature = "csv")]
    #[error(transparent)]
    Csv(#[from] crate::csv::Fault),
    #[cfg(feature = "jsonl")]
    #[error("the dead letter has format version {0}, which this release cannot read")]
    Version(u32),
}

impl Problem {
    pub(crate) fn at(self, path: &Path, line: impl Into<Option<u64>>) -> FileError {
        let located = Arc::new(Located {
            path: path.to_owned(),
            line: line.into(),
            problem: self,
        });
        let words = match &located.problem {
            Self::Read(cause) | Self::Write(cause) => format!("{located}: {}", public_words(cause)),
            _ => located.to_string(),
        };
        let source = Summary::new(words).of(located.clone());
        FileError { located, source }
    }
}

/// An adapter's own message may quote what it read.
fn public_words(error: &io::Error) -> String {
    match error.get_ref() {
        Some(inner) if !inner.is::<Summary>() => error.kind().to_string(),
        _ => error.to_string(),
    }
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
