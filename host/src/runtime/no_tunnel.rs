//! In a build without TLS there is no tunnel, and the node is told never to ask for one.

use std::net::IpAddr;

pub(super) enum Tunnel {}

impl Tunnel {
    pub(super) fn client(_: IpAddr) -> Option<Self> {
        None
    }

    pub(super) fn server() -> Option<Self> {
        None
    }

    pub(super) fn open(&self, _: &mut &[u8], _: &mut [u8]) -> usize {
        match *self {}
    }

    pub(super) fn seal(&self, _: &[u8], _: &mut Vec<u8>) {
        match *self {}
    }

    pub(super) fn has_own_bytes(&self, _: bool) -> bool {
        match *self {}
    }

    pub(super) fn needs_writer(&self) -> bool {
        match *self {}
    }

    pub(super) fn has_ended(&self) -> bool {
        match *self {}
    }
}
