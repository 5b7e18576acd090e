//! Plays a difficult member against a running program, and names the duty of a driver that it neglects.
//!
//! The member splits its writes, fills records to the limit, stops reading, resets, and once sends a
//! wrong block. Each [`Duty`] is tried after those that it rests on, and the first failure ends the
//! check, since all that follows would only fail for the same cause.
//!
//! ```no_run
//! use lanfirst_conformance::driver::Check;
//!
//! let link = "magnet:?xt=urn:btih:…&x.lanfirst=…".parse()?;
//! print!("{}", Check::default().serving(&link, "127.0.0.1:17500".parse()?)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod fetching;
mod member;
mod program;
mod reading;
mod report;
mod seeder;
mod serving;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use lanfirst_core::invite::Link;

pub use self::program::{Download, Error};
pub use self::report::{Duty, Finding, Report};

/// The settings of a check.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    patience: Duration,
}

impl Check {
    /// It is less than twice the 5 s after which a node gives up a dead link by itself. A driver that
    /// hides the end of a socket passes with more.
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(8);

    /// Sets how long the program has for each answer, from 10 ms to an hour.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: patience.clamp(Duration::from_millis(10), Duration::from_secs(3600)) }
    }

    /// Checks a program that shares the file of this one-off link, and accepts links at `address`.
    pub fn serving(self, link: &Link, address: SocketAddr) -> Result<Report, Error> {
        serving::check(self.patience, link.magnet.info_hash, link.secret.ok_or(Error::NoSecret)?, address)
    }

    /// Checks a program that downloads. It is `start`ed three times, each with a one-off link and the
    /// address on 127.0.0.1 of the member that has it.
    pub fn fetching<D: Download + 'static>(
        self,
        mut start: impl FnMut(&str, SocketAddr) -> io::Result<D>,
    ) -> Result<Report, Error> {
        fetching::check(self.patience, &mut |link| {
            let listener = TcpListener::bind("127.0.0.1:0").map_err(Error::Listen)?;
            let address = listener.set_nonblocking(true).and(listener.local_addr()).map_err(Error::Listen)?;
            Ok((listener, Box::new(start(link, address).map_err(Error::Start)?)))
        })
    }
}

impl Default for Check {
    fn default() -> Self {
        Self { patience: Self::DEFAULT_PATIENCE }
    }
}
