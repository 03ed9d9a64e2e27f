//! Which of a source's items each stretch of a file came from.

use std::collections::VecDeque;
use std::ops::Range;

/// The lines of one write. A second's worth may be millions, so each takes about two bytes.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// For each line, how far its ordinal is from the one before, and its length, both in LEB128.
    packed: Vec<u8>,
    highest: u64,
    previous: u64,
}

impl Batch {
    /// Notes each line's ordinal and length. Neighbours with one ordinal count as one line.
    pub(super) fn new(lines: impl Iterator<Item = (u64, usize)>) -> Self {
        let (mut batch, mut lines) = (Self::default(), lines.peekable());
        while let Some((ordinal, mut length)) = lines.next() {
            while let Some((_, more)) = lines.next_if(|next| next.0 == ordinal) {
                length += more;
            }
            let step = ordinal.wrapping_sub(batch.previous).cast_signed();
            batch.pack((step << 1 ^ step >> 63).cast_unsigned());
            batch.pack(length as u64);
            (batch.previous, batch.highest) = (ordinal, ordinal.max(batch.highest));
        }
        batch.packed.shrink_to_fit();
        batch
    }

    #[inline]
    fn pack(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.packed.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.packed.push(number as u8);
    }

    /// Each line's ordinal and place, if the first is at `start`.
    fn lines(&self, mut start: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
        let digits = self.packed.split_inclusive(|byte| byte & 0x80 == 0);
        let mut numbers = digits
            .map(|it| (it.iter().rev()).fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)));
        let mut ordinal = 0_u64;
        std::iter::from_fn(move || {
            let (step, length) = (numbers.next()?, numbers.next()?);
            ordinal = ordinal.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
            start += length;
            Some((ordinal, start - length..start))
        })
    }
}

pub(super) type Member = (Range<u64>, Vec<Range<u64>>);

/// The batches that a rollback may yet cut into, each with its offset.
#[derive(Debug, Default)]
pub(super) struct Marks(VecDeque<(u64, Batch)>);

impl Marks {
    pub(super) fn push(&mut self, start: u64, batch: Batch) {
        self.0.push_back((start, batch));
    }

    /// As [`split`](Self::split), for a file of this `length` in which each batch is compressed by
    /// itself: the batches from the first that is not wholly below `watermark`, each with its place in
    /// the file, and the places in its own text of the lines that are below.
    pub(super) fn split_members(&mut self, watermark: u64, length: u64) -> Vec<Member> {
        self.forget_below(watermark);
        let ends = self.0.iter().skip(1).map(|it| it.0).chain([length]);
        let members = self.0.iter().zip(ends).map(|((start, batch), end)| {
            let late = batch.lines(0).filter(|(ordinal, _)| *ordinal < watermark);
            (*start..end, late.map(|(_, place)| place).collect())
        });
        members.collect()
    }

    /// The watermark never falls.
    fn forget_below(&mut self, watermark: u64) {
        while (self.0.pop_front_if(|(_, it)| it.highest < watermark)).is_some() {}
    }

    /// Where the first line at or above `watermark` starts, if there is one, and the lines after it
    /// that are below.
    pub(super) fn split(&mut self, watermark: u64) -> Option<(u64, Vec<Range<u64>>)> {
        self.forget_below(watermark);
        let mut lines = self.0.iter().flat_map(|(start, batch)| batch.lines(*start));
        let (_, first) = lines.find(|(ordinal, _)| *ordinal >= watermark)?;
        let late = lines.filter(|(ordinal, _)| *ordinal < watermark);
        Some((first.start, late.map(|(_, place)| place).collect()))
    }
}
