//! Finds a file's delimiter and header in its first rows, and matches its columns to a type.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use serde::de::DeserializeOwned;

use super::cell::{Content, may_mean_missing};
use super::de::{Column, Columns, Mismatch, Shape};
use super::rows::{Rows, Syntax};
use super::sheet::Sheet;
use super::{Fault, Reader, check_delimiter};
use crate::file::{Problem, fold};

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
const SAMPLE_ROWS: usize = 100;

pub(super) struct Header {
    pub(super) delimiter: u8,
    /// The offset at which the data starts.
    pub(super) end: u64,
    /// Its cells as they are written.
    pub(super) cells: Vec<String>,
    pub(super) columns: Columns,
    /// Whether a row may have more cells, if they are empty. Not in a file whose last column is
    /// sometimes empty, where a stray delimiter would look the same.
    pub(super) allows_trailing: bool,
    /// If the row below it gives the columns' units: the header's line, and where that row ends.
    pub(super) units: Option<(u64, u64)>,
}

/// The first rows, as one delimiter splits them.
struct Sample {
    delimiter: u8,
    rows: Vec<Row>,
}

struct Row {
    cells: Vec<String>,
    line: u64,
    end: u64,
}

impl Header {
    pub(super) fn find<T: DeserializeOwned>(text: &[u8], reader: &Reader) -> Result<Self, Problem> {
        let delimiters = match reader.delimiter {
            Some(delimiter) => vec![check_delimiter(delimiter)?],
            None => DELIMITERS.to_vec(),
        };
        let sample =
            |delimiter| Sample::new(text, delimiter, reader.header_line.unwrap_or(1), reader);
        let samples: Vec<_> = delimiters.into_iter().map(sample).collect();
        let shape = Shape::of::<T>();

        let header = match &reader.columns {
            Some(names) => Self::given(names, &samples, shape, reader),
            None => Self::among::<T>(&samples, shape, reader),
        };
        let header = header.and_then(|header| header.check::<T>(&samples));
        // UTF-16 with no byte-order mark is valid UTF-8, with a NUL beside each letter.
        let garbled = |it: &[u8]| it.contains(&0) || str::from_utf8(it).is_err();
        let first_line = text.split(|byte| matches!(byte, b'\n' | b'\r')).next();
        match header {
            Ok(header) if !header.cells.iter().any(|it| garbled(it.as_bytes())) => Ok(header),
            Err(fault) if !first_line.is_some_and(garbled) => Err(fault.into()),
            _ => Err(Problem::NotText),
        }
    }

    /// As [`find`](Self::find) in the first `lines` of more to come; `None` if those may yet matter.
    ///
    /// No item could be sent before a row that fits the header, so waiting for one costs nothing.
    pub(super) fn find_early<T: DeserializeOwned>(
        lines: &[u8],
        reader: &Reader,
    ) -> Option<Result<Self, Problem>> {
        let found = Self::find::<T>(lines, reader);
        let has_row = found.as_ref().is_ok_and(|header| {
            let below = Sample::new(&lines[header.end as usize..], header.delimiter, 1, reader);
            // A header that was found by its names needs no row of its own width to bear it out.
            let is_named = !Shape::of::<T>().fields.is_empty() && reader.columns.is_none();
            let widths = header.named_width()..=header.cells.len();
            (below.rows.iter()).any(|row| {
                (is_named && row.cells.len() > 1)
                    || widths.contains(&row.cells.len())
                    || widths.contains(&row.extent())
            })
        });
        let (delimiter, from) = (
            reader.delimiter.unwrap_or(b','),
            reader.header_line.unwrap_or(1),
        );
        (has_row || Sample::new(lines, delimiter, from, reader).rows.len() == SAMPLE_ROWS)
            .then_some(found)
    }

    /// The header of a file that has none, or in place of the one on `header_line`.
    fn given(
        names: &[String],
        samples: &[Sample],
        shape: Shape,
        reader: &Reader,
    ) -> Result<Self, Fault> {
        let fitting = |sample: &&Sample| Reverse(sample.rows_of_width(names.len()));
        let sample = samples.iter().min_by_key(fitting).unwrap_or(&samples[0]);
        let end = match reader.header_line {
            Some(_) => sample.rows.first().ok_or(Fault::Empty)?.end,
            None => 0,
        };
        Self::new(sample.delimiter, names, end, shape, reader)
    }

    fn among<T: DeserializeOwned>(
        samples: &[Sample],
        shape: Shape,
        reader: &Reader,
    ) -> Result<Self, Fault> {
        if samples.iter().any(|sample| sample.rows.is_empty()) {
            return Err(Fault::Empty);
        }
        let depth = reader.header_line.map_or(SAMPLE_ROWS, |_| 1);
        let (sample, place) = match shape.fields {
            [] => by_shape(samples, depth)?,
            fields => by_names(samples, depth, fields)?,
        };
        let Row { cells, line, end } = &sample.rows[place];
        let mut header = Self::new(sample.delimiter, cells, *end, shape, reader)?;
        let is_data = |row: &Row| {
            let filled = row.filled() > 1 || cells.len() == 1;
            let content = |place: usize| Content::Usual(&row.cells[place]);
            (filled && row.cells.len() == cells.len())
                && header.columns.read_once::<T>(&content).is_ok()
        };
        if sample.rows[..place].iter().any(is_data) {
            return Err(Fault::DataAboveHeader(*line));
        }
        // With no names to go by, only its looks say that this row is the header.
        if shape.fields.is_empty() && reader.header_line.is_none() {
            let takes_words = (header.columns.read_once::<T>(&|_| Content::Usual("x"))).is_ok();
            if let Some(wider) = sample.wider_table(place) {
                return Err(Fault::WiderTable(*line, wider.line));
            } else if (!takes_words || cells.iter().any(|it| is_amount(it)))
                && is_data(&sample.rows[place])
            {
                return Err(Fault::HeaderIsData(*line));
            } else if (cells.split(String::is_empty).filter(|run| !run.is_empty())).count() > 1 {
                return Err(Fault::GapsInHeader(*line));
            }
        }
        if reader.header_line.is_none() && !reader.psql {
            header.units = sample
                .units_below(place, reader)
                .map(|row| (*line, row.end));
        }
        Ok(header)
    }

    fn new(
        delimiter: u8,
        cells: &[String],
        end: u64,
        shape: Shape,
        reader: &Reader,
    ) -> Result<Self, Fault> {
        let Shape { fields, by_place } = shape;
        let (mut columns, mut seen) = (Vec::new(), HashSet::new());
        // A field with a column of exactly its name takes no other.
        let has_column = |field: &&str| cells.iter().any(|cell| cell.trim() == *field);
        let loose = fields.iter().filter(|field| !has_column(field));
        let loose: Vec<_> = loose.map(|field| (fold(field), *field)).collect();
        for (place, cell) in cells.iter().map(|cell| cell.trim()).enumerate() {
            let folded = fold(cell);
            let name = match loose.iter().find(|(field, _)| *field == folded) {
                Some((_, field)) if !fields.contains(&cell) => field,
                _ if cell.is_empty() && !by_place => continue,
                _ => cell,
            };
            let repeated = !seen.insert(name) && !by_place;
            if repeated && fields.is_empty() {
                return Err(Fault::RepeatedName(place + 1));
            } else if repeated && fields.contains(&name) {
                return Err(Fault::RepeatedColumn(name.to_owned()));
            }
            let (name, untyped) = (name.to_owned(), Default::default());
            columns.push(Column {
                place,
                name,
                untyped,
            });
        }
        Ok(Self {
            delimiter,
            end,
            cells: cells.to_vec(),
            columns: Columns {
                list: columns,
                notation: reader.notation,
                has_untried: false.into(),
                order: OnceCell::new(),
            },
            allows_trailing: true,
            units: None,
        })
    }

    /// Tries a row of ones, which most types accept, to find a missing column before the run starts.
    fn check<T: DeserializeOwned>(mut self, samples: &[Sample]) -> Result<Self, Fault> {
        let samples = samples.iter().filter(|it| it.delimiter == self.delimiter);
        let mut below = samples
            .flat_map(|it| &it.rows)
            .filter(|it| it.end > self.end);
        let width = self.cells.len();
        self.allows_trailing = !below.any(|row| row.cells.len() == width && row.extent() < width);
        match self.columns.read_once::<T>(&|_| Content::Usual("1")) {
            Err(Mismatch::Header(fault)) => Err(*fault),
            _ => Ok(self),
        }
    }

    /// How many cells it has, without the unnamed ones at its end.
    pub(super) fn named_width(&self) -> usize {
        self.columns
            .list
            .last()
            .map_or(0, |column| column.place + 1)
    }
}

/// For a struct, the header is the first of the rows that name the most of its fields.
fn by_names<'a>(
    samples: &'a [Sample],
    depth: usize,
    fields: &'static [&'static str],
) -> Result<(&'a Sample, usize), Fault> {
    let folded: Vec<_> = fields.iter().map(|field| fold(field)).collect();
    let candidates = samples.iter().flat_map(|sample| {
        let rows = sample.rows.iter().take(depth).enumerate();
        rows.map(|(place, row)| {
            let cells: HashSet<_> = row.cells.iter().map(|cell| fold(cell)).collect();
            let named = folded.iter().filter(|field| cells.contains(*field)).count();
            (named, row.line, sample as &Sample, place)
        })
        .collect::<Vec<_>>()
    });
    let best = candidates
        .filter(|(named, ..)| *named > 0)
        .min_by_key(|&(named, line, ..)| (Reverse(named), line));
    let (.., sample, place) = best.ok_or(Fault::NoHeader(fields))?;
    Ok((sample, place))
}

/// For a map or a tuple, it is the first row of several cells, under the delimiter that gives the
/// most rows of that width. If none gives more such rows than titles, the file has one column.
fn by_shape(samples: &[Sample], depth: usize) -> Result<(&Sample, usize), Fault> {
    let candidates = samples.iter().filter_map(|sample| {
        let mut rows = sample.rows.iter().take(depth);
        let place = rows.position(|row| row.filled() > 1 || row.has_index_column())?;
        let fitting = sample.rows_of_width(sample.rows[place].cells.len());
        (fitting > place).then_some((fitting, sample, place))
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|(fitting, ..)| Reverse(*fitting));
    match candidates[..] {
        [(most, one, _), (next, other, _), ..] if most == next => Err(Fault::TwoDelimiters(
            one.delimiter.into(),
            other.delimiter.into(),
        )),
        [(_, sample, place), ..] => Ok((sample, place)),
        [] => Ok((&samples[0], 0)),
    }
}

impl Sample {
    fn new(text: &[u8], delimiter: u8, from_line: u64, reader: &Reader) -> Self {
        let syntax = Syntax {
            keep_spaces: false,
            ..reader.syntax
        };
        let mut parsed = Rows::new(text, delimiter, syntax, usize::MAX);
        let (mut rows, mut sheet) = (Vec::new(), Sheet::default());
        while rows.len() < SAMPLE_ROWS && parsed.advance(&mut sheet).unwrap_or(false) {
            let line = parsed.line();
            let cells = match parsed.check() {
                _ if line < from_line => continue,
                Ok(()) if parsed.is_blank(sheet.current()) => continue,
                // The NUL keeps a row that is not text from being used as the header.
                Err(Problem::NotText) => {
                    let raw = String::from_utf8_lossy(parsed.raw()).replace('\u{fffd}', "\0");
                    raw.split(char::from(delimiter))
                        .map(str::to_owned)
                        .collect()
                }
                _ => sheet.current().cells().map(str::to_owned).collect(),
            };
            let end = parsed.offset();
            rows.push(Row { cells, line, end });
        }
        Self { delimiter, rows }
    }

    /// The first row that reaches further than the one at `place`, if most of those after it do too.
    fn wider_table(&self, place: usize) -> Option<&Row> {
        let is_wider = |row: &&Row| row.extent() > self.rows[place].extent();
        let first = place + self.rows[place..].iter().position(|row| is_wider(&row))?;
        let rest = &self.rows[first..];
        let wider = rest.iter().filter(is_wider).count();
        (wider > 1 && wider * 2 > rest.len()).then(|| &rest[0])
    }

    /// The row after the one at `place`, if it has no digit, and has words over columns of numbers:
    /// over several, or over one and nowhere else.
    fn units_below(&self, place: usize, reader: &Reader) -> Option<&Row> {
        let [row, data @ ..] = &self.rows[place + 1..] else {
            return None;
        };
        let is_value = |cell: &&String| {
            !cell.is_empty() && !may_mean_missing(cell) && !reader.missing.contains(cell)
        };
        let has_numbers = |column: usize| {
            let cells = data
                .iter()
                .filter_map(|row| row.cells.get(column))
                .filter(is_value);
            cells.clone().count() > 1 && cells.clone().all(|it| is_number(it))
        };
        let words = (row.cells.iter().enumerate()).filter(|(_, cell)| is_value(cell));
        let units = words
            .clone()
            .filter(|(column, _)| has_numbers(*column))
            .count();
        let has_digit = row
            .cells
            .iter()
            .any(|it| it.contains(|it: char| it.is_ascii_digit()));
        (!has_digit && (units > 1 || (units == 1 && words.count() == 1))).then_some(row)
    }

    fn rows_of_width(&self, width: usize) -> usize {
        let widths = self.rows.iter().map(|row| row.cells.len());
        widths.filter(|&it| it == width).count()
    }
}

impl Row {
    /// A data frame leaves its first column unnamed. A title would be in that cell.
    fn has_index_column(&self) -> bool {
        matches!(&self.cells[..], [first, _] if first.is_empty())
    }

    /// How many cells it has, without the empty ones at its end.
    fn extent(&self) -> usize {
        let last = self.cells.iter().rposition(|cell| !cell.is_empty());
        last.map_or(0, |place| place + 1)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// With either decimal mark.
fn is_number(cell: &str) -> bool {
    cell.contains(char::is_numeric) && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// A number that is unlikely to name a column, as a year does.
fn is_amount(cell: &str) -> bool {
    is_number(cell)
        && !cell
            .parse()
            .is_ok_and(|year: u16| (1800..2200).contains(&year))
}
