//! A connection to a program or to an origin.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use async_io::Timer;
use futures_lite::io::{BufReader, split};
use futures_lite::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, future};
use lanfirst_host::outbound::Stream;

use crate::message::{MAX_SILENCE, send};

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

    /// Passes bytes both ways until both ends have finished, one fails, or both are silent.
    pub async fn join(&mut self, other: &mut Self) -> io::Result<()> {
        let has_moved = AtomicBool::new(true);
        let there = pass_all(&mut self.reader, &mut other.writer, &has_moved);
        let back = pass_all(&mut other.reader, &mut self.writer, &has_moved);
        let silence = async {
            while has_moved.swap(false, Ordering::Relaxed) {
                Timer::after(MAX_SILENCE).await;
            }
            Err(io::ErrorKind::TimedOut.into())
        };
        future::or(future::try_zip(there, back), silence).await.map(drop)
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

async fn pass_all(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    has_moved: &AtomicBool,
) -> io::Result<()> {
    while let arrived @ [_, ..] = from.fill_buf().await? {
        let count = send(to, arrived).await.map(|()| arrived.len())?;
        from.consume(count);
        has_moved.store(true, Ordering::Relaxed);
    }
    to.close().await
}
