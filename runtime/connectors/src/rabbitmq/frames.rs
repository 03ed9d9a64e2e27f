//! Makes every delivery readable before lapin sees it.
//!
//! The broker passes on any bytes in a routing key, a property or a header's name. lapin ends the
//! connection at one that is not UTF-8, so a single such message would block its queue for good.
//! Here those bytes are escaped, and the originals go into headers named `steadline-raw-…`.

use std::io;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use lapin::protocol::basic::parse_properties;
use lapin::types::parsing::parse_value;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::headers::{escaped, raw_name};

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
const FRAME_END: u8 = 0xce;

/// A frame begins with its type, its channel and the length of its payload.
const PREFIX: usize = 7;

/// The class and the method of `basic.deliver`.
const DELIVER: [u8; 4] = [0, 60, 0, 60];

/// A content header begins with its class, its weight and the size of its body.
const BEFORE_FLAGS: usize = 12;

enum Property {
    Text(&'static str),
    Fixed(usize),
    Headers,
}

/// In their order on the wire. The highest of the flags says that the first is present.
const PROPERTIES: [Property; 14] = [
    Property::Text("content-type"),
    Property::Text("content-encoding"),
    Property::Headers,
    Property::Fixed(1),
    Property::Fixed(1),
    Property::Text("correlation-id"),
    Property::Text("reply-to"),
    Property::Text("expiration"),
    Property::Text("message-id"),
    Property::Fixed(8),
    Property::Text("type"),
    Property::Text("user-id"),
    Property::Text("app-id"),
    Property::Text("cluster-id"),
];
const HAS_HEADERS: u16 = 0x8000 >> 2;

/// A stream whose incoming frames are mended.
pub(super) struct Mended<S> {
    stream: S,
    /// What has been read of a frame that is not yet whole.
    partial: Vec<u8>,
    whole: io::Cursor<Vec<u8>>,
    mender: Mender,
}

impl<S> Mended<S> {
    pub(super) fn new(stream: S) -> Self {
        Self {
            stream,
            partial: Vec::new(),
            whole: io::Cursor::default(),
            mender: Mender::default(),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Mended<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.whole.position() == this.whole.get_ref().len() as u64 {
            let mut fresh = ReadBuf::new(buffer.initialize_unfilled());
            ready!(Pin::new(&mut this.stream).poll_read(cx, &mut fresh))?;
            if fresh.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
            this.partial.extend(fresh.filled());
            this.whole.set_position(0);
            this.whole.get_mut().clear();
            let used = this.mender.pass(&this.partial, this.whole.get_mut());
            this.partial.drain(..used);
        }
        Pin::new(&mut this.whole).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Mended<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[derive(Default)]
struct Mender {
    /// Entries for the next table of headers. A connection consumes on one channel only.
    originals: Vec<u8>,
}

impl Mender {
    /// Appends the whole frames of `input` to `output`, and says how many bytes they were.
    fn pass(&mut self, input: &[u8], output: &mut Vec<u8>) -> usize {
        let mut rest = input;
        while let Some(&[kind, _, _, length @ ..]) = rest.first_chunk::<PREFIX>() {
            if !matches!(kind, METHOD | HEADER | BODY | HEARTBEAT) {
                // It is not AMQP at all, which lapin will say.
                output.extend(mem::take(&mut rest));
                break;
            }
            let end = PREFIX + u32::from_be_bytes(length) as usize;
            let Some(frame) = rest.split_off(..=end) else {
                break;
            };
            let mended = match (kind, &frame[PREFIX..end]) {
                (METHOD, payload) if payload.starts_with(&DELIVER) => self.deliver(payload),
                (HEADER, payload) => self.header(payload),
                _ => None,
            };
            match mended {
                Some(payload) => {
                    output.extend(&frame[..3]);
                    put_long(output, &payload);
                    output.push(FRAME_END);
                }
                None => output.extend(frame),
            }
        }
        input.len() - rest.len()
    }

    fn deliver(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut rest = &payload[DELIVER.len()..];
        let (_consumer, _tag_and_flag) = (take_short(&mut rest)?, rest.split_off(..9)?);
        let before = &payload[..payload.len() - rest.len()];
        let (exchange, key) = (take_short(&mut rest)?, take_short(&mut rest)?);
        if str::from_utf8(exchange).and(str::from_utf8(key)).is_ok() {
            return None;
        }
        let mut mended = before.to_vec();
        self.put_text(&mut mended, "exchange", exchange);
        self.put_text(&mut mended, "routing-key", key);
        Some(mended)
    }

    fn header(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        let (before, properties) = payload.split_at_checked(BEFORE_FLAGS)?;
        if self.originals.is_empty() && parse_properties(properties).is_ok() {
            return None;
        }
        let (&flags, mut rest) = properties.split_first_chunk()?;
        let flags = u16::from_be_bytes(flags);
        let mut mended = [before, &(flags | HAS_HEADERS).to_be_bytes()].concat();
        let (mut entries, mut entries_at) = (Vec::new(), 0);
        for (place, property) in PROPERTIES.iter().enumerate() {
            if let Property::Headers = property {
                entries_at = mended.len();
            }
            match *property {
                _ if flags & (0x8000 >> place) == 0 => {}
                Property::Text(name) => self.put_text(&mut mended, name, take_short(&mut rest)?),
                Property::Fixed(size) => mended.extend(rest.split_off(..size)?),
                Property::Headers => entries = self.entries(take_long(&mut rest)?),
            }
        }
        entries.append(&mut self.originals);
        let after = mended.split_off(entries_at);
        put_long(&mut mended, &entries);
        mended.extend(after);
        Some(mended)
    }

    /// A value that cannot be read has no known end, so it is kept with all that follows it.
    fn entries(&mut self, mut table: &[u8]) -> Vec<u8> {
        let mut mended = Vec::new();
        while !table.is_empty() {
            let mut value = table;
            let entry = take_short(&mut value).zip(parse_value(value).ok());
            let Some((name, (rest, _))) = entry else {
                self.keep("headers", table);
                break;
            };
            match str::from_utf8(name) {
                Ok(name) => put_short(&mut mended, name),
                Err(_) => put_short(&mut mended, escaped(name).as_str()),
            }
            mended.extend(&value[..value.len() - rest.len()]);
            table = rest;
        }
        mended
    }

    fn put_text(&mut self, output: &mut Vec<u8>, name: &str, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => put_short(output, text),
            Err(_) => {
                put_short(output, escaped(bytes).as_str());
                self.keep(name, bytes);
            }
        }
    }

    fn keep(&mut self, name: &str, bytes: &[u8]) {
        put_short(&mut self.originals, &raw_name(name));
        self.originals.push(b'S');
        put_long(&mut self.originals, bytes);
    }
}

fn take_short<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *input.split_off_first()?;
    input.split_off(..length.into())
}

fn take_long<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?);
    input.split_off(..length as usize)
}

fn put_short(output: &mut Vec<u8>, text: &str) {
    output.push(text.len() as u8);
    output.extend(text.as_bytes());
}

fn put_long(output: &mut Vec<u8>, bytes: &[u8]) {
    output.extend((bytes.len() as u32).to_be_bytes());
    output.extend(bytes);
}
