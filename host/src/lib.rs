//! What every runtime on an operating system shares.

#[allow(dead_code, unused_imports)]
mod disk;
#[allow(dead_code, unused_imports)]
mod state;
pub mod text;
