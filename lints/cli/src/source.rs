//! A file's text, and places in it.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use steadline_syntax::Region;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// Its path from the root of the workspace.
    pub(crate) name: String,
    /// Exactly as it is on disk, so that an offset here is an offset there.
    pub(crate) text: String,
    line_starts: Vec<usize>,
}

/// A range of bytes in a file.
#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) source: Rc<Source>,
    pub(crate) range: Range<usize>,
}

/// Counted from 1, in characters, as rustc does.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Source {
    pub(crate) fn new(path: PathBuf, root: &Path, text: String) -> Self {
        let first = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
        let line_starts = [first]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            name: relative(&path, root),
            path,
            text,
            line_starts,
        }
    }

    fn position(&self, offset: usize) -> Position {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        Position {
            line,
            column: self.text[self.line_starts[line - 1]..offset]
                .chars()
                .count()
                + 1,
        }
    }
}

impl Location {
    pub(crate) fn new(source: &Rc<Source>, range: Range<usize>) -> Self {
        let first = source.line_starts[0];
        Self {
            source: Rc::clone(source),
            range: range.start.max(first)..range.end.max(first),
        }
    }

    pub(crate) fn of(source: &Rc<Source>, region: impl Into<Region>) -> Self {
        let Region { start, end } = region.into();
        Self::new(source, start.byte_range().start..end.byte_range().end)
    }

    pub(crate) fn start(&self) -> Position {
        self.source.position(self.range.start)
    }

    pub(crate) fn end(&self) -> Position {
        self.source.position(self.range.end)
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// The whole lines that it touches, and its range within them.
    pub(crate) fn lines(&self) -> (&str, Range<usize>) {
        let Source {
            text, line_starts, ..
        } = &*self.source;
        let start = line_starts[self.start().line - 1];
        let end = line_starts
            .get(self.end().line)
            .copied()
            .unwrap_or(text.len());
        (
            &text[start..end],
            self.range.start - start..self.range.end - start,
        )
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source.name, self.start().line)
    }
}

/// `path` from `base` if it lies below it, with `/` on every platform.
pub(crate) fn relative(path: &Path, base: &Path) -> String {
    let path = path.strip_prefix(base).unwrap_or(path);
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}
