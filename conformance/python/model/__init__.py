"""The protocol as docs/protocol.md gives it, in the standard library alone."""
