//! Makes items of the rows that are data.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;

use super::cell::Content;
use super::de::{Columns, Mismatch};
use super::sheet::{Row, Sheet};
use super::{Fault, Reader};
use crate::file::{Kept, Made, Problem};
use crate::kit::lock;

pub(super) struct Items<T> {
    pub(super) sheet: Sheet,
    meaning: Arc<Meaning>,
    item: PhantomData<fn() -> T>,
}

/// What the cells of a file's rows stand for.
pub(super) struct Meaning {
    pub(super) columns: Mutex<Columns>,
    /// The header's width, and how far its names reach.
    pub(super) width: usize,
    pub(super) named_width: usize,
    pub(super) reader: Reader,
}

impl<T> Items<T> {
    pub(super) fn new(sheet: Sheet, meaning: Arc<Meaning>) -> Self {
        Self {
            sheet,
            meaning,
            item: PhantomData,
        }
    }
}

impl Meaning {
    #[inline]
    pub(super) fn is_short(&self, row: Row<'_>) -> bool {
        row.width() < self.named_width
    }

    pub(super) fn wrong_width(&self, row: Row<'_>) -> Fault {
        let (found, expected) = (row.width(), self.width);
        Fault::Width { found, expected }
    }

    #[inline(always)]
    fn add<T: DeserializeOwned>(
        &self,
        columns: &Columns,
        row: Row<'_>,
        items: &mut Vec<T>,
    ) -> Made<()> {
        let is_short = self.is_short(row);
        let is_usual = !is_short && !self.reader.psql && self.reader.missing.is_empty();
        let read = columns.read(
            #[inline(always)]
            move |place| match is_usual {
                true => Content::Usual(row.cell(place)),
                false => self.unusual_content(row, place),
            },
            items,
        );
        let problem = match read {
            Ok(()) => return Ok(Some(Ok(()))),
            Err(Mismatch::Value(unfit)) => Problem::from(unfit.why),
            // No other row would do better.
            Err(Mismatch::Header(fault)) if !is_short => return Err((*fault).into()),
            Err(Mismatch::Header(_) | Mismatch::Short) => self.wrong_width(row).into(),
        };
        Ok(Some(Err(problem.into())))
    }

    #[inline(never)]
    fn unusual_content<'a>(&self, row: Row<'a>, place: usize) -> Content<'a> {
        let (text, Reader { missing, psql, .. }) = (row.cell(place), &self.reader);
        let is_missing = match &missing[..] {
            [] => *psql && text.is_empty(),
            marks => marks.iter().any(|mark| mark == text),
        };
        if place >= row.width() {
            Content::Absent
        } else if is_missing && !row.is_quoted(place) {
            Content::Missing
        } else if *psql {
            Content::Value(text)
        } else {
            Content::Usual(text)
        }
    }
}

impl<T: DeserializeOwned + Send + 'static> Kept for Items<T> {
    type Item = T;

    #[inline]
    fn maker(&self) -> impl FnMut(usize, &mut Vec<T>) -> Made<()> {
        let columns = lock(&self.meaning.columns);
        move |place, items| self.meaning.add(&columns, self.sheet.row(place), items)
    }

    fn raw(&self, place: usize) -> &str {
        self.sheet.raw(place)
    }

    fn empty(&self) -> Self {
        Self::new(Sheet::default(), self.meaning.clone())
    }

    fn clear(&mut self) {
        self.sheet.clear();
    }
}
