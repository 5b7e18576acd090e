//! What every runtime on an operating system shares.

#[allow(dead_code, unused_imports)]
mod disk;
#[cfg(feature = "http")]
#[allow(dead_code, unused_imports)]
mod http;
#[allow(dead_code, unused_imports)]
mod state;
pub mod text;
