//! A response, with the redirects that led to it and the body that is still to be read.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lanfirst_core::origin::{Head, Hop};

use super::clock::within;
use super::connection::Connection;
use super::error::{Error, host_of};
use super::pool::Pool;

/// Dropping it gives its connection back to the pool if the body has been read, and otherwise closes that.
pub(crate) struct Reply {
    pub hop: Hop,
    pub redirects: Vec<Hop>,
    /// What [`Reply::peek`] has read ahead.
    ahead: Vec<u8>,
    connection: Option<Connection>,
    pool: Arc<Pool>,
}

impl Reply {
    pub(super) fn new(hop: Hop, connection: Connection, pool: Arc<Pool>) -> Self {
        Self { hop, redirects: Vec::new(), ahead: Vec::new(), connection: Some(connection), pool }
    }

    pub(super) fn head(&self) -> &Head {
        &self.hop.head
    }

    /// Reads on in the body, of which zero is the end. The server may be silent for `silence`.
    pub(super) async fn read(&mut self, buffer: &mut [u8], silence: Duration) -> Result<usize, Error> {
        if self.ahead.is_empty() {
            return self.read_connection(buffer, silence).await;
        }
        let count = self.ahead.len().min(buffer.len());
        buffer[..count].copy_from_slice(&self.ahead[..count]);
        self.ahead.drain(..count);
        Ok(count)
    }

    /// The next `length` bytes of the body, or as many as it has. They are still there to be read.
    pub(super) async fn peek(&mut self, length: usize, silence: Duration) -> Result<&[u8], Error> {
        let mut buffer = vec![0; length.min(16 << 10)];
        while self.ahead.len() < length {
            match self.read_connection(&mut buffer, silence).await? {
                0 => break,
                count => self.ahead.extend(&buffer[..count]),
            }
        }
        Ok(&self.ahead[..length.min(self.ahead.len())])
    }

    /// How long the server asks to be left alone. A date goes by the server's clock, since ours may differ.
    pub(super) fn retry_after(&self) -> Option<Duration> {
        let text = self.head().text("retry-after")?;
        let by_date = || httpdate::parse_http_date(text).ok()?.duration_since(self.date()).ok();
        text.parse().map(Duration::from_secs).ok().or_else(by_date)
    }

    /// When the server made this response, by its own clock if it says so.
    pub(super) fn date(&self) -> SystemTime {
        self.head().text("date").and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now)
    }

    pub(super) fn bad(&self, what: &'static str) -> Error {
        Error::BadResponse { host: host_of(&self.hop.url), what }
    }

    async fn read_connection(&mut self, buffer: &mut [u8], silence: Duration) -> Result<usize, Error> {
        let Some(connection) = &mut self.connection else { return Err(self.bad("a body that could not be read")) };
        let read = within(silence, connection.read(buffer)).await;
        read.map_err(|error| {
            self.connection = None;
            Error::talking(&error, &self.hop.url)
        })
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(Connection::is_reusable) {
            self.pool.give(&self.hop.url, connection);
        }
    }
}
