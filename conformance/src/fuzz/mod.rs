//! The bodies of the fuzz targets. Each takes any bytes, and panics only on a bug.
//!
//! They live here so that a plain `cargo test` replays the seed corpora.

mod link;
mod node;
mod peer;
mod services;
mod torrent;
mod wire;

pub use link::link;
pub use node::node;
pub use peer::peer;
pub use services::services;
pub use torrent::torrent;
pub use wire::wire;

/// Each target's name in `fuzz/`, and its body.
pub const TARGETS: &[(&str, Target)] =
    &[("link", link), ("node", node), ("peer", peer), ("services", services), ("torrent", torrent), ("wire", wire)];

/// The body of a fuzz target.
pub type Target = fn(&[u8]);
