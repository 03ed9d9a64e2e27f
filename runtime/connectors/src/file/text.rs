//! A file's bytes as UTF-8, and what becomes of those that are not text.
//!
//! A file in UTF-8 is passed on as it is, so a record that is not text still has its bytes.

use std::fmt::Write;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::meter::Meter;

pub(crate) const MARK: &[u8] = "\u{feff}".as_bytes();
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

pub(crate) type Text = BufReader<Box<dyn Read + Send>>;

/// A byte-order mark overrides `encoding`.
pub(super) fn decode(
    bytes: Box<dyn Read + Send>,
    encoding: &'static Encoding,
    meter: &Arc<Meter>,
) -> Text {
    let encoding = Some(encoding).filter(|&it| it != UTF_8);
    let (mut first, before, after) = (Some(encoding), meter.clone(), meter.clone());
    let bytes = Watched(bytes, move |read: &[u8]| {
        // Only UTF-16's mark starts with one of these.
        if (first.take()).is_some_and(|it| it.is_some() || matches!(read, [0xfe | 0xff, ..])) {
            before.note_transcoded();
        }
    });
    let text = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .utf8_passthru(encoding.is_none())
        .bom_override(true)
        .strip_bom(true)
        .build(bytes);
    let text = Watched(text, move |read: &[u8]| after.note_text(read.len()));
    BufReader::with_capacity(64 << 10, Box::new(text))
}

struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(&[u8])> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => return read.inspect(|&read| self.1(&buffer[..read])),
            }
        }
    }
}

/// How many lines end in `text`, with LF, CRLF or CR.
pub(super) fn line_ends(text: &[u8]) -> u64 {
    let count = |byte| memchr::memchr_iter(byte, text).count();
    let (returns, feeds) = (count(b'\r'), count(b'\n'));
    let whole = (returns > 0).then(|| text.windows(2).filter(|it| it == b"\r\n").count());
    (returns + feeds - whole.unwrap_or(0)) as u64
}

/// `None` if `record` is text. Otherwise, how much longer it is than if each sequence of bad bytes
/// were one byte. The decoder of a `transcoded` file has written U+FFFD for each.
pub(super) fn damage(record: &[u8], transcoded: bool) -> Option<u64> {
    if transcoded {
        let starts = memchr::memchr_iter(REPLACEMENT[0], record);
        let count = starts
            .filter(|&at| record[at..].starts_with(REPLACEMENT))
            .count();
        return (count > 0).then_some((count * (REPLACEMENT.len() - 1)) as u64);
    }
    str::from_utf8(record).err()?;
    let lengths = record.utf8_chunks().map(|it| it.invalid().len() as u64);
    Some(lengths.map(|it| it.saturating_sub(1)).sum())
}

/// A record as text from which its bytes can be had again. If it is not text, each bad byte is
/// written as `\xFC`, and each backslash is doubled.
pub(super) fn escaped(record: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(record) {
        return text.to_owned();
    }
    let mut text = String::new();
    for chunk in record.utf8_chunks() {
        text += &chunk.valid().replace('\\', r"\\");
        for byte in chunk.invalid() {
            _ = write!(text, r"\x{byte:02X}");
        }
    }
    text
}
