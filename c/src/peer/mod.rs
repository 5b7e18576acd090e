//! BEP 6 alone: one end of a peer wire, for a client that keeps its own pieces and policies.

mod calls;
mod event;
/// cbindgen:ignore
mod wire;
