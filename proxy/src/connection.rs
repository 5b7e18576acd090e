//! A connection to a program or to an origin.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_lite::io::{BufReader, split};
use futures_lite::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, future};
use lanfirst_host::outbound::Stream;

use crate::message::{Framing, copy_body};

const BUFFER: usize = 64 << 10;

/// Its halves can be used at once.
pub struct Connection {
    pub reader: Box<dyn AsyncBufRead + Send + Sync + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Sync + Unpin>,
}

impl Connection {
    pub fn new(stream: impl Stream + 'static) -> Self {
        let (reader, writer) = split(stream);
        Self { reader: Box::new(BufReader::with_capacity(BUFFER, reader)), writer: Box::new(writer) }
    }

    /// Passes bytes both ways until both ends have finished, or one fails.
    pub async fn join(&mut self, other: &mut Self) -> io::Result<()> {
        future::try_zip(pass_all(&mut self.reader, &mut other.writer), pass_all(&mut other.reader, &mut self.writer))
            .await
            .map(drop)
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.reader).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_close(cx)
    }
}

async fn pass_all(from: &mut (impl AsyncBufRead + Unpin), to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    copy_body(from, to, Framing::UntilClose, &mut ()).await?;
    to.close().await
}
