/// One TCP connection. IDs are never reused, so a late call about a closed one does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnId(pub(crate) u64);

impl ConnId {
    /// Its number, for the token of an event loop. It is never zero.
    pub const fn as_u64(self) -> u64 {
        self.0
    }

    /// The connection with this number. One that was never given out is treated as closed.
    pub const fn from_u64(number: u64) -> Self {
        Self(number)
    }
}
