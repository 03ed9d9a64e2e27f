//! A file's bytes as UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::meter::Meter;

const BUFFER: usize = 64 << 10;

/// Stands for bytes that the encoding does not allow. Unlike U+FFFD it is not valid UTF-8, so the
/// record that holds it cannot pass for text.
const NOT_TEXT: u8 = 0xff;

pub(crate) struct Text {
    bytes: BufReader<Box<dyn Read + Send>>,
    decoder: Decoder,
    decoded: Box<[u8]>,
    unread: Range<usize>,
    ended: bool,
    meter: Arc<Meter>,
    is_pipe: bool,
}

impl Text {
    /// A byte-order mark overrides `encoding`.
    pub(super) fn new(
        bytes: Box<dyn Read + Send>,
        encoding: &'static Encoding,
        meter: Arc<Meter>,
        is_pipe: bool,
    ) -> Self {
        Self {
            bytes: BufReader::with_capacity(BUFFER, bytes),
            decoder: encoding.new_decoder(),
            decoded: vec![0; BUFFER + 1].into(),
            unread: 0..0,
            ended: false,
            meter,
            is_pipe,
        }
    }

    /// Whether more text may be long in coming.
    #[cfg_attr(
        not(feature = "csv"),
        expect(dead_code, reason = "only CSV looks ahead")
    )]
    pub(crate) fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    pub(super) fn meter(&self) -> Arc<Meter> {
        self.meter.clone()
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() && !self.ended {
            let bytes = match self.bytes.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                bytes => bytes?,
            };
            let (last, room) = (bytes.is_empty(), &mut self.decoded[..BUFFER]);
            let (result, read, written) = self
                .decoder
                .decode_to_utf8_without_replacement(bytes, room, last);
            self.bytes.consume(read);
            self.meter.note_text(written);
            self.unread = 0..written;
            self.ended = last && result == DecoderResult::InputEmpty;
            if let DecoderResult::Malformed(..) = result {
                self.decoded[written] = NOT_TEXT;
                self.unread.end += 1;
            }
        }
        Ok(&self.decoded[self.unread.clone()])
    }

    fn consume(&mut self, bytes: usize) {
        self.unread.start += bytes;
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}
