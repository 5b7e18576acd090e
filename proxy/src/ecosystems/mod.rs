//! What each ecosystem's published files look like, and where their digests stand.
//!
//! They go by the shape of URL and headers, never by the host, so that mirrors and private registries work too.

mod apt;
mod cargo;
mod common;
mod conda;
mod hub;
pub mod images;
mod npm;
mod python;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use self::common::{Cover, Ecosystem, has_token};
use crate::message::Request;
use crate::programs::{OTHERS, Program};

pub fn all() -> [&'static dyn Ecosystem; 7] {
    static CARGO: cargo::Cargo = cargo::Cargo::new();
    static CONDA: LazyLock<conda::Conda> = LazyLock::new(Default::default);
    [&images::Images, &hub::Hub, &npm::Npm, &*CONDA, &apt::Apt, &CARGO, &python::Python]
}

/// Every program that has variables of its own.
pub fn programs() -> impl Iterator<Item = &'static Program> {
    all().into_iter().flat_map(|ecosystem| ecosystem.programs()).chain(&OTHERS)
}

/// Whether it is for one of the files that daemons fetch through a proxy, and could be for nothing else.
pub fn is_for_daemon(request: &Request) -> bool {
    let is_known = apt::Apt.recognise(request).is_some() || apt::is_repository_index(&request.url);
    is_known && request.is_read() && request.url.query().is_none()
}
