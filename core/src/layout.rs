/// How content is cut into pieces. All but the last have the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    length: u64,
    piece_length: u32,
    pieces: u32,
}

/// Why a length and a piece length make no [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// The piece length is zero or above [`Layout::MAX_PIECE_LENGTH`].
    #[error("the piece length must be from 1 byte to 256 MiB")]
    PieceLength,
    /// There would be more than [`Layout::MAX_PIECES`] pieces.
    #[error("more than the limit of 2,097,152 pieces")]
    TooManyPieces,
}

impl Layout {
    /// The piece length of everything up to 2 TiB, unless another is chosen.
    pub const DEFAULT_PIECE_LENGTH: u32 = 2 << 20;
    /// The longest piece.
    pub const MAX_PIECE_LENGTH: u32 = 256 << 20;
    /// The most pieces.
    pub const MAX_PIECES: u32 = 1 << 21;

    /// Cuts `length` bytes into pieces of `piece_length`.
    pub fn new(length: u64, piece_length: u32) -> Result<Self, LayoutError> {
        if piece_length == 0 || piece_length > Self::MAX_PIECE_LENGTH {
            return Err(LayoutError::PieceLength);
        }
        match u32::try_from(length.div_ceil(piece_length.into())) {
            Ok(pieces) if pieces <= Self::MAX_PIECES => Ok(Self { length, piece_length, pieces }),
            _ => Err(LayoutError::TooManyPieces),
        }
    }

    /// The layout that every node picks for this length: 2 MiB pieces, doubled until there are at
    /// most 2²⁰ of them.
    pub fn standard(length: u64) -> Result<Self, LayoutError> {
        let least = length.div_ceil(1 << 20).next_power_of_two();
        let piece_length = least.clamp(Self::DEFAULT_PIECE_LENGTH.into(), Self::MAX_PIECE_LENGTH.into());
        Self::new(length, piece_length as u32)
    }

    /// The length of the whole content.
    pub fn length(self) -> u64 {
        self.length
    }

    /// The length of every piece but the last.
    pub fn piece_length(self) -> u32 {
        self.piece_length
    }

    /// The number of pieces.
    pub fn pieces(self) -> u32 {
        self.pieces
    }

    /// Where `piece` starts; the content's length for a piece past the end.
    pub fn offset(self, piece: u32) -> u64 {
        (u64::from(piece) * u64::from(self.piece_length)).min(self.length)
    }

    /// The length of `piece`; zero for a piece past the end.
    pub fn size(self, piece: u32) -> u32 {
        (self.length - self.offset(piece)).min(self.piece_length.into()) as u32
    }
}
