/// Why a folder's author has left something out of its torrent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Omission {
    /// A link that may lead out of the folder.
    Outside,
    /// A link that was to be followed, and leads nowhere or round in a circle.
    Broken,
    /// A pipe, a socket or a device.
    Special,
    /// The data of an unfinished download.
    Unfinished,
    /// A name that the author's system cannot open.
    Name,
    /// A reason that this version does not know.
    Other,
}

impl Omission {
    /// The reason, for people.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Outside => "it is a link that may lead out of the folder",
            Self::Broken => "it is a link that leads nowhere, or round in a circle",
            Self::Special => "it is a pipe, a socket or a device",
            Self::Unfinished => "it is an unfinished download",
            Self::Name => "the sharing system cannot open its name",
            Self::Other => "it was left out of the share",
        }
    }

    /// How a torrent spells it.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Outside => "outside",
            Self::Broken => "broken",
            Self::Special => "special",
            Self::Unfinished => "unfinished",
            Self::Name => "name",
            Self::Other => "other",
        }
    }

    pub(super) fn of_word(word: Option<&str>) -> Self {
        let known = [Self::Outside, Self::Broken, Self::Special, Self::Unfinished, Self::Name];
        known.into_iter().find(|known| Some(known.word()) == word).unwrap_or(Self::Other)
    }
}
