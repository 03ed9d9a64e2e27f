//! Rows that have been split into cells.

use std::ops::Range;

/// Any number of rows that are kept, and after them the current one.
#[derive(Default)]
pub(super) struct Sheet {
    /// Each row as it is written, and then those of its cells that had to be unescaped.
    text: String,
    cells: Vec<Span>,
    kept: Vec<Extent>,
    current: Extent,
}

/// Where a row starts in the text and among the cells, and its own length and width.
#[derive(Clone, Copy, Default)]
struct Extent {
    text: u32,
    cells: u32,
    length: u32,
    width: u32,
}

/// Where a cell is, counted from the start of its row. A quote comes before one that was in quotes.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

/// A row this long has places that fit 32 bits, with its cells unescaped and other rows before it.
pub(super) const MAX_ROW: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    text: &'a str,
    cells: &'a [Span],
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn width(self) -> usize {
        self.cells.len()
    }

    /// It is empty if the row has no such cell.
    #[inline(always)]
    pub(super) fn cell(self, place: usize) -> &'a str {
        (self.cells.get(place)).map_or("", |it| &self.text[it.range()])
    }

    pub(super) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(move |place| self.cell(place))
    }

    pub(super) fn is_quoted(self, place: usize) -> bool {
        (self.cells.get(place)).is_some_and(|it| self.text[..it.range().start].ends_with('"'))
    }
}

impl Span {
    #[inline]
    fn new(place: Range<usize>) -> Self {
        Self {
            start: place.start as u32,
            end: place.end as u32,
        }
    }

    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Sheet {
    #[inline]
    pub(super) fn current(&self) -> Row<'_> {
        self.at(self.current)
    }

    #[inline]
    pub(super) fn row(&self, place: usize) -> Row<'_> {
        self.at(self.kept[place])
    }

    #[inline]
    fn at(&self, row: Extent) -> Row<'_> {
        Row {
            text: &self.text[row.text as usize..],
            cells: &self.cells[row.cells as usize..][..row.width as usize],
        }
    }

    pub(super) fn raw(&self, place: usize) -> &str {
        &self.row(place).text[..self.kept[place].length as usize]
    }

    /// Drops the current row, for a new one.
    #[inline]
    pub(super) fn begin_row(&mut self) {
        self.text.truncate(self.current.text as usize);
        self.cells.truncate(self.current.cells as usize);
        self.current.width = 0;
    }

    /// Notes where the next field is, with any quotes and spaces that it has.
    #[inline]
    pub(super) fn add_field(&mut self, place: Range<usize>) {
        self.cells.push(Span::new(place));
    }

    /// Makes cells of the fields of `raw`. It gives the number of the first whose quotes are wrong.
    #[inline]
    pub(super) fn end_row(
        &mut self,
        raw: &str,
        has_quote: bool,
        keep_spaces: bool,
    ) -> Option<usize> {
        let (row, mut misquoted) = (&mut self.current, None);
        let cells = &mut self.cells[row.cells as usize..];
        (row.length, row.width) = (raw.len() as u32, cells.len() as u32);
        self.text.push_str(raw);
        for (number, cell) in (1..).zip(cells) {
            if let [] | [b'#'..=b'~'] | [b'#'..=b'~', .., b'!'..=b'~'] =
                raw.as_bytes()[cell.range()]
            {
                continue;
            }
            let field = &raw[cell.range()];
            let is_proper = match field.starts_with('"') && has_quote {
                true => unescape(field, cell, &mut self.text, row.text as usize),
                false => trim(field, cell, has_quote, keep_spaces),
            };
            misquoted = misquoted.or((!is_proper).then_some(number));
        }
        misquoted
    }

    #[inline]
    pub(super) fn keep(&mut self) {
        // A plain copy would wait for the fields that have only just been stored.
        let width = self.cells.len() as u32 - self.current.cells;
        self.kept.push(Extent {
            width,
            ..self.current
        });
        self.current = Extent {
            text: self.text.len() as u32,
            cells: self.cells.len() as u32,
            ..Extent::default()
        };
    }

    pub(super) fn clear(&mut self) {
        self.kept.clear();
        self.current = Extent::default();
        self.begin_row();
    }
}

/// For a field that starts with a quote. Says whether it ends with the quote that closes it.
fn unescape(field: &str, cell: &mut Span, text: &mut String, row: usize) -> bool {
    if memchr::memchr(b'"', &field.as_bytes()[1..]).is_some_and(|at| at + 2 == field.len()) {
        *cell = Span::new(cell.range().start + 1..cell.range().end - 1);
        return true;
    }
    text.push('"');
    let (start, mut rest, mut is_closed) = (text.len(), &field[1..], false);
    while !is_closed && let Some(at) = memchr::memchr(b'"', rest.as_bytes()) {
        is_closed = !rest[at + 1..].starts_with('"');
        let kept = at + usize::from(!is_closed);
        text.push_str(&rest[..kept]);
        rest = &rest[kept + 1..];
    }
    text.push_str(rest.trim_end());
    *cell = Span::new(start - row..text.len() - row);
    is_closed && rest.is_empty()
}

/// For any other field. Says whether a quote at its start, after spaces, is closed at its end.
fn trim(field: &str, cell: &mut Span, has_quote: bool, keep_spaces: bool) -> bool {
    let (mut text, mut is_proper) = (field.trim(), true);
    if let Some(opened) = text.strip_prefix('"').filter(|_| has_quote) {
        let inner = opened.strip_suffix('"').filter(|it| !it.contains('"'));
        (text, is_proper) = (inner.unwrap_or(text), inner.is_some());
    }
    if !keep_spaces {
        let start = cell.range().start + (text.as_ptr().addr() - field.as_ptr().addr());
        *cell = Span::new(start..start + text.len());
    }
    is_proper
}
