//! What every runtime on an operating system shares.
