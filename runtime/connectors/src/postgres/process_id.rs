//! The number that a server gave for its process at login.
//!
//! The driver keeps it private, but writes it into a request to cancel. So we have it write one to a
//! stream that leads nowhere.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub(super) async fn at_login(client: &Client) -> Option<i32> {
    const CANCEL: [u8; 4] = 80_877_102_u32.to_be_bytes();
    let (token, mut written) = (client.cancel_token(), Vec::new());
    let cancelled = token.cancel_query_raw(Recorder(&mut written), NoHandshake);
    cancelled.await.ok()?;
    let mut words = written.as_chunks().0.iter();
    words.find(|word| **word == CANCEL)?;
    words.next().copied().map(i32::from_be_bytes)
}

struct Recorder<'a>(&'a mut Vec<u8>);

impl AsyncRead for Recorder<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        reply: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // All that is asked is whether the server takes TLS.
        reply.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct NoHandshake;

impl<'a> TlsConnect<Recorder<'a>> for NoHandshake {
    type Stream = Recorder<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Recorder<'a>>>;

    fn connect(self, stream: Recorder<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
