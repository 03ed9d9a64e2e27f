//! Errors that say what went wrong without quoting a row or a credential.

use std::error::Error as StdError;
use std::fmt;

use steadline::{Classify, Failure, Verdict};

use crate::Error;

/// An error that says `words`, and holds a `cause` whose text may be private. Only
/// [`Error::downcast_ref`] and a policy's rules reach that.
pub fn private(verdict: Verdict, words: impl Into<String>, cause: impl Into<Failure>) -> Error {
    let (words, source) = (words.into(), cause.into());
    Error::of(
        verdict,
        Cause {
            words,
            source,
            is_users: false,
        },
    )
}

/// The error for a unit of work that has failed.
pub(super) fn of_work(failure: Failure) -> Error {
    let verdict = failure.verdict();
    if let Some(ours) = failure.as_ref().downcast_ref::<Error>() {
        return ours.clone();
    }
    let code = (failure.downcast_ref::<Error>()).and_then(|it| Some(it.code()?.to_owned()));
    let words = format!("your function failed ({})", failure.summary());
    let error = Error::of(
        verdict,
        Cause {
            words,
            source: failure,
            is_users: true,
        },
    );
    code.into_iter().fold(error, Error::with_code)
}

#[derive(Classify)]
struct Cause {
    words: String,
    source: Failure,
    is_users: bool,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words.fmt(f)
    }
}

impl StdError for Cause {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.is_users.then(|| self.source.as_ref() as _)
    }
}
