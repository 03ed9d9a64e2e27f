//! Finds the bytes that give a row its shape: delimiters, quotes and line ends.
//!
//! It looks at 64 bytes at a time. A loop over single bytes ends at another place in each cell, which
//! the processor cannot foresee.

use std::io::{self, BufRead};

use crate::file::MARK;

const READ: usize = 64 << 10;
const STRIDE: usize = u64::BITS as usize;

/// Holds the text from the start of the current row.
pub(super) struct Marks<R> {
    text: R,
    delimiter: u8,
    quote: u8,
    /// Beyond `filled` it has room for one more stride.
    buffer: Vec<u8>,
    filled: usize,
    /// A copy of the buffer, up to its last line end, or nothing if that is not UTF-8.
    checked: String,
    is_checked: bool,
    /// Where the row starts in `buffer`, and in the text.
    start: usize,
    offset: u64,
    /// Where the latest stride starts and ends, and a bit for each mark in it that is still to come.
    stride: usize,
    searched: usize,
    bits: u64,
    max_row: usize,
}

impl<R: BufRead> Marks<R> {
    pub(super) fn new(text: R, delimiter: u8, quoting: bool, max_row: usize) -> Self {
        Self {
            text,
            delimiter,
            quote: if quoting { b'"' } else { delimiter },
            buffer: Vec::new(),
            filled: 0,
            checked: String::new(),
            is_checked: false,
            start: 0,
            offset: 0,
            stride: 0,
            searched: 0,
            bits: 0,
            max_row,
        }
    }

    /// The row and whatever has been read after it.
    #[inline]
    pub(super) fn row(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }

    /// The row's first `length` bytes, if they are UTF-8. To check a whole buffer is much quicker than
    /// to check each short row.
    #[inline]
    pub(super) fn text(&mut self, length: usize) -> Option<&str> {
        if !self.is_checked {
            self.check();
        }
        let place = self.start..self.start + length;
        (self.checked.get(place.clone())).or_else(|| str::from_utf8(&self.buffer[place]).ok())
    }

    #[inline(never)]
    fn check(&mut self) {
        let bytes = &self.buffer[..self.filled];
        // The read may have cut a character in two.
        let lines = &bytes[..memchr::memrchr2(b'\n', b'\r', bytes).unwrap_or(0)];
        (str::from_utf8(lines).unwrap_or_default()).clone_into(&mut self.checked);
        self.is_checked = true;
    }

    /// How much text lies before the row.
    #[inline]
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// Has the row start so many bytes later. No mark may be left among them.
    #[inline]
    pub(super) fn skip(&mut self, bytes: usize) {
        self.start += bytes;
        self.offset += bytes as u64;
    }

    /// The next mark and its place in the row. `None` at the end of the text, or if the row is
    /// already too long.
    #[inline(always)]
    pub(super) fn next(&mut self) -> io::Result<Option<(usize, u8)>> {
        while self.bits == 0 {
            if self.searched < self.filled {
                self.search();
            } else if !self.read()? {
                return Ok(None);
            }
        }
        let at = self.stride + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Ok(Some((at - self.start, self.buffer[at])))
    }

    #[inline]
    fn search(&mut self) {
        let bytes: &[u8; STRIDE] =
            (self.buffer[self.searched..].first_chunk()).expect("it has room");
        let (delimiter, quote, mut flags) = (self.delimiter, self.quote, [0; STRIDE]);
        for (flag, &it) in flags.iter_mut().zip(bytes) {
            *flag = u8::from((it == delimiter) | (it == quote) | (it == b'\n') | (it == b'\r'));
        }
        // The product has the low bits of all eight bytes in its top byte.
        let gather =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let bits = (flags.as_chunks().0.iter().rev()).fold(0, |bits, it| bits << 8 | gather(it));
        let length = STRIDE.min(self.filled - self.searched);
        (self.stride, self.searched) = (self.searched, self.searched + length);
        self.bits = bits & u64::MAX >> (STRIDE - length);
    }

    #[inline(never)]
    fn read(&mut self) -> io::Result<bool> {
        if self.row().len() > self.max_row {
            return Ok(false);
        } else if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            (self.filled, self.start) = (self.filled - self.start, 0);
            self.searched = self.filled;
        }
        self.is_checked = false;
        let end = self.filled + READ;
        self.buffer.resize(self.buffer.len().max(end + STRIDE), 0);
        self.filled += self.text.read(&mut self.buffer[self.filled..end])?;
        let has_read = self.filled > self.searched;
        // The decoder has taken one byte-order mark, and some programs add another to a file that has one.
        if (self.offset, self.searched) == (0, 0) && self.row().starts_with(MARK) {
            self.skip(MARK.len());
            self.searched = MARK.len();
        }
        Ok(has_read)
    }

    /// Whether only such bytes follow the row's first `length`. It looks one buffer past what it holds.
    pub(super) fn has_only(
        &mut self,
        length: usize,
        allowed: impl Fn(&u8) -> bool,
    ) -> io::Result<bool> {
        Ok(self.row()[length..].iter().all(&allowed) && self.text.fill_buf()?.iter().all(allowed))
    }
}
