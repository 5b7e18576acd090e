"""The protocol as docs/protocol.md gives it. Only the link needs a package, `cryptography`, for its primitives."""
