//! An error's own words for events and reports.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use super::DynError;

/// A cause whose text is safe to log.
///
/// Events and reports never show an error's text, which may hold an item or a credential. They do
/// show the outermost `Summary` among its causes. It has no bearing on the verdict.
pub struct Summary {
    words: Cow<'static, str>,
    cause: Option<Box<DynError>>,
}

impl Summary {
    /// `words` must hold nothing private.
    pub fn new(words: impl Into<Cow<'static, str>>) -> Self {
        let words = words.into();
        Self { words, cause: None }
    }

    /// Keeps `cause` as its source.
    #[must_use]
    pub fn of(mut self, cause: impl Into<Box<DynError>>) -> Self {
        self.cause = Some(cause.into());
        self
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Summary").field(&self.words).finish()
    }
}

impl Error for Summary {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}
