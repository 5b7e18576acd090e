//! The C interface of lanfirst. `include/lanfirst.h` is made from this crate by `cbindgen`, and
//! starts with the rules that hold for every function.
//!
//! Handles are numbers in a table and not pointers, so a stale one is an error and nothing worse.
//! Single values cross the boundary as references or by value. That leaves buffers and strings,
//! which `raw` turns into slices.

mod allowed_fast;
mod handles;
mod handshake;
mod node;
mod peer;
mod raw;
mod status;
mod torrent;
mod values;
