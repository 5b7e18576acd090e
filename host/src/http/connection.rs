//! Two corrections to `ureq`'s connections.
//!
//! It tunnels even plain HTTP through a proxy, which most proxies allow only to port 443. So such a request is
//! addressed to the proxy, with `/` and the whole URL as its path, and the slash is taken out here.
//!
//! It takes a reset for the end of a body that has no stated length, which would pass a cut file as whole.

use std::io::{self, ErrorKind};

use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

#[derive(Clone, Copy, Debug)]
pub(super) struct Corrections {
    pub to_forward_proxy: bool,
}

#[derive(Debug)]
pub(super) struct Corrected<T> {
    inner: T,
    corrections: Corrections,
}

impl<T: Transport> Connector<T> for Corrections {
    type Out = Corrected<T>;

    fn connect(&self, _: &ConnectionDetails<'_>, inner: Option<T>) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(inner.map(|inner| Corrected { inner, corrections: *self }))
    }
}

impl<T: Transport> Transport for Corrected<T> {
    fn transmit_output(&mut self, mut amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let output = &mut self.inner.buffers().output()[..amount];
        if self.corrections.to_forward_proxy
            && let Some(start) = ["GET /", "HEAD /"].iter().find(|start| output.starts_with(start.as_bytes()))
        {
            output.copy_within(start.len().., start.len() - 1);
            amount -= 1;
        }
        self.inner.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.inner.await_input(timeout).map_err(|error| match error {
            ureq::Error::Io(error)
                if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted) =>
            {
                ureq::Error::Io(io::Error::other(error))
            }
            other => other,
        })
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
