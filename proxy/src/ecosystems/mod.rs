//! What each ecosystem's published files look like, and where their digests stand.
//!
//! They go by the shape of URL and headers, never by the host, so that mirrors and private registries work too.

pub mod apt;
mod cargo;
mod common;
mod conda;
mod hub;
pub mod images;
mod npm;
mod python;
#[cfg(test)]
mod tests;

pub use self::common::{Cover, Ecosystem};
use crate::programs::{OTHERS, Program};

pub fn all() -> [&'static dyn Ecosystem; 7] {
    static CARGO: cargo::Cargo = cargo::Cargo::new();
    [&images::Images, &hub::Hub, &npm::Npm, &conda::Conda, &apt::Apt, &CARGO, &python::Python]
}

/// Every program that has variables of its own.
pub fn programs() -> impl Iterator<Item = &'static Program> {
    all().into_iter().flat_map(|ecosystem| ecosystem.programs()).chain(&OTHERS)
}
