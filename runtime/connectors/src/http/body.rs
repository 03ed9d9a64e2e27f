//! Reads a response to its end, within a limit.

use std::error::Error;
use std::io::Read;
use std::mem;

use bytes::{Bytes, BytesMut};
use flate2::bufread::MultiGzDecoder;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::Response;

/// Why a body was not read to its end.
pub(super) enum Cut {
    TooLarge,
    Lost(Box<dyn Error + Send + Sync>),
}

/// The response with as much of its body as arrives within `limit`.
pub(super) async fn read(reply: &mut reqwest::Response, limit: usize) -> (Response, Option<Cut>) {
    let (body, cut) = receive(reply, limit).await;
    let mut response = Response {
        body,
        ..head(reply)
    };
    let cut = cut.or_else(|| decompress(&mut response, limit).err());
    (response, cut)
}

/// The response with no body.
pub(super) fn head(reply: &mut reqwest::Response) -> Response {
    Response {
        status: reply.status(),
        headers: mem::take(reply.headers_mut()),
        url: reply.url().clone(),
        body: Bytes::new(),
    }
}

pub(super) fn is_gzip(response: &Response) -> bool {
    let coding = response.headers.get(CONTENT_ENCODING);
    // A range is a piece of the compressed bytes, and cannot be read alone.
    coding.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"))
        && response.status != StatusCode::PARTIAL_CONTENT
}

pub(super) fn mark_decompressed(response: &mut Response) {
    response.headers.remove(CONTENT_ENCODING);
    response.headers.remove(CONTENT_LENGTH);
}

async fn receive(reply: &mut reqwest::Response, limit: usize) -> (Bytes, Option<Cut>) {
    let promised = reply.content_length().unwrap_or(0);
    if promised > limit as u64 {
        return (Bytes::new(), Some(Cut::TooLarge));
    }
    // Most bodies come in one chunk, which is then not copied.
    let (mut first, mut all) = (Bytes::new(), BytesMut::new());
    let cut = loop {
        match reply.chunk().await {
            Ok(None) => break None,
            Ok(Some(chunk)) if chunk.len() > limit - first.len() - all.len() => {
                break Some(Cut::TooLarge);
            }
            Ok(Some(chunk)) if first.is_empty() && all.is_empty() => first = chunk,
            Ok(Some(chunk)) => {
                all.reserve((promised as usize).saturating_sub(all.len()));
                all.extend_from_slice(&mem::take(&mut first));
                all.extend_from_slice(&chunk);
            }
            Err(error) => break Some(Cut::Lost(error.without_url().into())),
        }
    };
    (if all.is_empty() { first } else { all.freeze() }, cut)
}

/// Not reqwest's feature, which would change every other reqwest client in the user's program.
fn decompress(response: &mut Response, limit: usize) -> Result<(), Cut> {
    if !is_gzip(response) || response.body.is_empty() {
        return Ok(());
    }
    let mut body = Vec::new();
    let mut decoder = MultiGzDecoder::new(&*response.body).take((limit as u64).saturating_add(1));
    match decoder.read_to_end(&mut body) {
        Ok(length) if length > limit => return Err(Cut::TooLarge),
        Ok(_) => response.body = body.into(),
        Err(error) => return Err(Cut::Lost(error.into())),
    }
    mark_decompressed(response);
    Ok(())
}
