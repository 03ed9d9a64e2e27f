//! A response whose body is handed over as it arrives.
//!
//! What has been handed over cannot be taken back. So a body that breaks is asked for again only if
//! the server vouches that its bytes are still the same, and then goes on from where it was.

use std::io::Write;
use std::{fmt, mem};

use bytes::{Buf, Bytes, BytesMut};
use flate2::write::MultiGzDecoder;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, ETAG, HeaderMap, HeaderValue, RANGE};
use reqwest::{Method, StatusCode, Url};
use steadline::{Summary, Verdict};
use tokio::time::timeout;

use super::send::{Caller, Prepared};
use super::{Error, Response, body};

/// How often in a row a body is asked for again, while that brings nothing new.
const FRUITLESS: u32 = 3;

/// A response whose body is read piece by piece, from [`Request::stream`](super::Request::stream).
///
/// No byte is given twice, and a body that was cut short never ends as a whole one does. After an
/// error, every later call gives that error.
pub struct Streamed {
    head: Response,
    wire: Wire,
    gzip: Option<MultiGzDecoder<Vec<u8>>>,
    /// What has arrived and is not yet decompressed.
    packed: Bytes,
    /// What [`line`](Self::line) has read past its line, and how much of that has no line end.
    ahead: (BytesMut, usize),
    failed: Option<Error>,
}

impl Streamed {
    pub(super) async fn open(mut prepared: Prepared) -> Result<Self, Error> {
        if prepared.check.is_some() {
            let problem = "a `check` needs the whole body, so it does not go with `stream`";
            return Err(Error::setting(problem));
        }
        // A server that compresses may hold back what it has, and rarely does so the same way twice.
        let identity = HeaderValue::from_static("identity");
        (prepared.request.headers_mut().entry(ACCEPT_ENCODING)).or_insert(identity);
        let (mut head, reply) = begin(&prepared).await?;
        let gzip = body::is_gzip(&head).then(|| MultiGzDecoder::new(Vec::new()));
        if gzip.is_some() {
            body::mark_decompressed(&mut head);
        }
        let is_whole_get =
            prepared.request.method() == Method::GET && head.status == StatusCode::OK;
        let tag = head
            .headers
            .get(ETAG)
            .filter(|it| !it.as_bytes().starts_with(b"W/"));
        let wire = Wire {
            tag: tag.filter(|_| is_whole_get).cloned(),
            prepared,
            reply,
            received: 0,
            repeated: 0,
            fruitless: 0,
        };
        Ok(Self {
            head,
            wire,
            gzip,
            packed: Bytes::new(),
            ahead: Default::default(),
            failed: None,
        })
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.head.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// Where it comes from, after any redirects.
    pub fn url(&self) -> &Url {
        &self.head.url
    }

    /// The next piece of the body, or `None` at its end.
    ///
    /// # Errors
    ///
    /// If the body breaks and cannot be continued. That is `Transient` for an idempotent request, so
    /// that item retry can begin the work again, and otherwise `Unknown`.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        match mem::take(&mut self.ahead) {
            (ahead, _) if ahead.is_empty() => self.next().await,
            (ahead, _) => Ok(Some(ahead.freeze())),
        }
    }

    /// The next line without its LF or CRLF, or `None` at the body's end. A line that was cut short is
    /// never given.
    ///
    /// # Errors
    ///
    /// As for [`chunk`](Self::chunk), or if the line is not UTF-8 or is longer than `max_body`.
    pub async fn line(&mut self) -> Result<Option<String>, Error> {
        let limit = self.wire.prepared.client.0.max_body;
        let length = loop {
            let (ahead, searched) = &mut self.ahead;
            match ahead[*searched..].iter().position(|&byte| byte == b'\n') {
                Some(end) if *searched + end <= limit => break *searched + end + 1,
                None if ahead.len() <= limit => *searched = ahead.len(),
                _ => {
                    return Err(
                        self.unusable(format!("a line is longer than `max_body`, {limit} bytes"))
                    );
                }
            }
            match self.next().await? {
                Some(chunk) => self.ahead.0.extend_from_slice(&chunk),
                None if self.ahead.0.is_empty() => return Ok(None),
                None => break self.ahead.0.len(),
            }
        };
        self.ahead.1 = 0;
        match str::from_utf8(&self.ahead.0.split_to(length)) {
            Ok(line) => Ok(line.lines().next().map(str::to_owned)),
            Err(_) => Err(self.unusable("a line is not UTF-8".to_owned())),
        }
    }

    fn unusable(&mut self, words: String) -> Error {
        self.ahead = Default::default();
        let error = Error::new(self.wire.verdict(Verdict::Permanent), words);
        self.failed.insert(error).clone()
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if let Some(error) = &self.failed {
            return Err(error.clone());
        }
        let next = self.decoded().await;
        self.failed = next.as_ref().err().cloned();
        next
    }

    async fn decoded(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(gzip) = &mut self.gzip {
            if self.packed.is_empty() {
                self.packed = self.wire.next().await?.unwrap_or_default();
            }
            let is_end = self.packed.is_empty();
            // One write unpacks a bounded amount, however well that was packed.
            let unpacked = match is_end {
                true if self.wire.received == 0 => Ok(()),
                true => gzip.try_finish(),
                false => (gzip.write(&self.packed))
                    .map(|taken| self.packed.advance(taken))
                    .and_then(|()| gzip.flush()),
            };
            unpacked.map_err(|error| {
                self.wire
                    .broken(Summary::new("it is not valid gzip").of(error))
            })?;
            let chunk = mem::take(gzip.get_mut());
            if is_end {
                self.gzip = None;
            }
            if !chunk.is_empty() {
                return Ok(Some(chunk.into()));
            }
        }
        self.wire.next().await
    }
}

impl fmt::Debug for Streamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Streamed").field(&self.head.status).finish()
    }
}

async fn begin(prepared: &Prepared) -> Result<(Response, reqwest::Response), Error> {
    let answer = prepared.send_for(Caller::Stream, |_| Ok(())).await?;
    Ok((
        answer.response,
        *answer.unread.expect("a stream's body is left unread"),
    ))
}

/// A body's bytes as they were sent, over any number of requests.
struct Wire {
    prepared: Prepared,
    reply: reqwest::Response,
    /// The strong `ETag` that names these very bytes, if they can be asked for again.
    tag: Option<HeaderValue>,
    received: u64,
    /// How many of the bytes that come next have been received before.
    repeated: u64,
    fruitless: u32,
}

impl Wire {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            let limit = self.prepared.client.0.idle_timeout;
            let cause = match timeout(limit, self.reply.chunk()).await {
                Ok(Ok(Some(mut chunk))) => {
                    let known = self.repeated.min(chunk.len() as u64);
                    self.repeated -= known;
                    chunk.advance(known as usize);
                    if chunk.is_empty() {
                        continue;
                    }
                    (self.received, self.fruitless) = (self.received + chunk.len() as u64, 0);
                    return Ok(Some(chunk));
                }
                Ok(Ok(None)) if self.repeated == 0 => return Ok(None),
                Ok(Ok(None)) => Summary::new("it has become shorter"),
                Ok(Err(error)) => Summary::new("the connection was lost").of(error.without_url()),
                Err(_) => Summary::new(format!("nothing came for {limit:?}")),
            };
            Box::pin(self.go_on(cause)).await?;
        }
    }

    async fn go_on(&mut self, cause: Summary) -> Result<(), Error> {
        if self.tag.is_none() {
            return Err(self.broken(cause));
        } else if self.fruitless == FRUITLESS {
            return Err(self.broken(cause).with_verdict(Verdict::Exhausted));
        }
        self.fruitless += 1;
        // The tag is compared here, since `If-Range` would not follow a redirect to another origin.
        let (mut rest, from) = (self.prepared.clone(), self.received);
        let range = format!("bytes={from}-").try_into().expect("it is ASCII");
        rest.request.headers_mut().insert(RANGE, range);
        rest.accepted.push(StatusCode::RANGE_NOT_SATISFIABLE);
        let (head, reply) = begin(&rest).await?;
        let start = match head.status {
            _ if head.headers.get(ETAG) != self.tag.as_ref() => None,
            StatusCode::OK => Some(0),
            StatusCode::PARTIAL_CONTENT => start_of_tail(&head.headers),
            _ => None,
        };
        match start.and_then(|start| from.checked_sub(start)) {
            Some(repeated) => (self.reply, self.repeated) = (reply, repeated),
            None => return Err(self.broken(Summary::new("the rest of it is no longer to be had"))),
        }
        Ok(())
    }

    fn broken(&self, cause: Summary) -> Error {
        let words = format!(
            "the response broke off after {} bytes: {cause}",
            self.received
        );
        Error::of(
            self.verdict(Verdict::Transient),
            Summary::new(words).of(cause),
        )
    }

    /// Any other request has been acted on, and nobody can say how far.
    fn verdict(&self, if_idempotent: Verdict) -> Verdict {
        match self.prepared.idempotent {
            true => if_idempotent,
            false => Verdict::Unknown,
        }
    }
}

/// Where a range starts, if it reaches the end of the body.
fn start_of_tail(headers: &HeaderMap) -> Option<u64> {
    let range = headers
        .get(CONTENT_RANGE)?
        .to_str()
        .ok()?
        .strip_prefix("bytes ")?;
    let (start, rest) = range.split_once('-')?;
    let (last, length) = rest.split_once('/')?;
    let is_tail = last.parse::<u64>().ok()?.checked_add(1) == length.parse().ok();
    start.parse().ok().filter(|_| is_tail)
}
