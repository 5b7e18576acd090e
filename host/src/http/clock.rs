//! The time that retries and the rate limit go by, and time-outs.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use async_io::Timer;
use futures_lite::FutureExt;

pub(super) enum Clock {
    /// Real time, counted from this instant.
    Real(Instant),
    /// Time that passes only by sleeping, and then at once.
    #[cfg(test)]
    Virtual(std::sync::Mutex<Duration>),
}

impl Clock {
    pub(super) fn now(&self) -> Duration {
        match self {
            Self::Real(start) => start.elapsed(),
            #[cfg(test)]
            Self::Virtual(now) => *now.lock().unwrap(),
        }
    }

    pub(super) async fn sleep(&self, span: Duration) {
        match self {
            Self::Real(_) if span.is_zero() => {}
            Self::Real(_) => _ = Timer::after(span).await,
            #[cfg(test)]
            Self::Virtual(now) => *now.lock().unwrap() += span,
        }
    }
}

/// Gives `work` this much real time.
pub(super) async fn within<T>(span: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let expiry = async {
        Timer::after(span).await;
        Err(ErrorKind::TimedOut.into())
    };
    work.or(expiry).await
}
