//! The two lines of text that people pass on: a group's invite, and a link to shared content.
//!
//! Each has a checksum, so that a typo is noticed. `docs/protocol.md` specifies their bytes.
//!
//! Parsing ignores letter case, line breaks, and the spaces and quotes around the text.
//!
//! ```
//! use lanfirst_core::invite::Invite;
//!
//! // In real use, the secret is 32 fresh random bytes.
//! let invite = Invite::new("office", [7; 32])?;
//! let pasted = format!(" '{}'\n", invite.to_string().to_uppercase());
//! assert_eq!(pasted.parse(), Ok(invite));
//! # Ok::<(), lanfirst_core::invite::Error>(())
//! ```

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use data_encoding::BASE32_NOPAD_NOCASE;
use zeroize::Zeroizing;

use crate::token::{self, CHECK, LINK_KEY, LINK_LABEL, LinkError, VERSION};
use crate::torrent::{Magnet, MagnetError};
use crate::{GroupKeys, Id};

const INVITE_PREFIX: &str = "lanfirst-";
const INVITE_LABEL: &str = "lanfirst invite";

/// A group's name and secret. Whoever has it is a member.
#[derive(Clone, PartialEq, Eq)]
pub struct Invite {
    name: String,
    secret: Zeroizing<[u8; 32]>,
}

/// A magnet URI, and what lanfirst adds to it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The URI without lanfirst's parameter.
    pub magnet: Magnet,
    /// The secret of the one-off group in which the content is shared.
    pub secret: Option<[u8; 32]>,
    /// Whether it has lanfirst's parameter. Any other magnet URI has no check.
    pub is_from_lanfirst: bool,
}

/// Why text is no invite or link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A group's name is empty, too long, or holds a control character.
    #[error("a group's name takes 1 to {} bytes, and no control characters", Invite::MAX_NAME)]
    Name,
    /// The text does not start as an invite does.
    #[error("an invite starts with `{INVITE_PREFIX}`")]
    NotInvite,
    /// The check fails.
    #[error("it is mistyped or cut short")]
    Mistyped,
    /// The token has a version that is not known.
    #[error("it has format {0}, from a newer lanfirst")]
    Version(u8),
    /// A link is no usable magnet URI.
    #[error(transparent)]
    Magnet(#[from] MagnetError),
}

impl Invite {
    /// The most bytes in a group's name.
    pub const MAX_NAME: usize = 64;

    /// The invite to the group with this name and secret. Spaces around the name are dropped.
    pub fn new(name: &str, secret: [u8; 32]) -> Result<Self, Error> {
        let name = name.trim();
        if name.is_empty() || name.len() > Self::MAX_NAME || name.contains(char::is_control) {
            return Err(Error::Name);
        }
        Ok(Self { name: name.into(), secret: Zeroizing::new(secret) })
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The group's secret.
    pub fn secret(&self) -> &[u8; 32] {
        &self.secret
    }

    /// The keys that follow from the secret.
    pub fn keys(&self) -> GroupKeys {
        GroupKeys::new(&self.secret)
    }
}

impl FromStr for Invite {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = crate::text::unquote(text);
        let (prefix, token) = text.split_at_checked(INVITE_PREFIX.len()).ok_or(Error::NotInvite)?;
        if !prefix.eq_ignore_ascii_case(INVITE_PREFIX) {
            return Err(Error::NotInvite);
        }
        let body = decode(INVITE_LABEL, &[], token)?;
        let (secret, name) = body.split_first_chunk().ok_or(Error::Mistyped)?;
        Self::new(str::from_utf8(name).map_err(|_| Error::Name)?, *secret)
    }
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = Zeroizing::new([&self.secret[..], self.name.as_bytes()].concat());
        write!(f, "{INVITE_PREFIX}{}", encode(INVITE_LABEL, &[], &body))
    }
}

impl fmt::Debug for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invite").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Link {
    /// The link to `magnet`'s content. Only a one-off group's secret belongs in it.
    pub fn new(magnet: Magnet, secret: Option<[u8; 32]>) -> Self {
        Self { magnet, secret, is_from_lanfirst: true }
    }
}

/// Any magnet URI is a link. One with lanfirst's parameter must pass its check.
impl FromStr for Link {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > Magnet::MAX_LENGTH {
            return Err(MagnetError::TooLong.into());
        }
        let mut magnet: Magnet = text.split(['\r', '\n']).map(str::trim).collect::<String>().parse()?;
        let (mut secret, mut is_from_lanfirst) = (None, false);
        for (_, token) in magnet.other.extract_if(.., |(key, _)| key == LINK_KEY) {
            let body = decode(LINK_LABEL, &magnet.info_hash.0, &token)?;
            is_from_lanfirst = true;
            secret = token::secret_of(&body)?.or(secret);
        }
        Ok(Self { magnet, secret, is_from_lanfirst })
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = self.secret.as_ref().map_or(&[][..], |secret| secret);
        write!(f, "{}&{LINK_KEY}={}", self.magnet, encode(LINK_LABEL, &self.magnet.info_hash.0, body))
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("magnet", &self.magnet).finish_non_exhaustive()
    }
}

fn encode(label: &str, context: &[u8], body: &[u8]) -> String {
    let check = Id::derive(label, &[context, &[VERSION], body]);
    let mut token = BASE32_NOPAD_NOCASE.encode(&Zeroizing::new([&[VERSION], body, &check.0[..CHECK]].concat()));
    token.make_ascii_lowercase();
    token
}

fn decode(label: &str, context: &[u8], text: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
    let text: String = text.split_whitespace().collect();
    let mut buffer = Zeroizing::new(alloc::vec![0; text.len()]);
    Ok(Zeroizing::new(token::decode(label, context, text.as_bytes(), &mut buffer)?.to_vec()))
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Mistyped => Self::Mistyped,
            LinkError::Version(version) => Self::Version(version),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;
    use alloc::string::ToString;

    use super::*;

    // Computed with Python's hashlib and base64, from the table above.
    const INVITE: &str = "lanfirst-aedqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqo33gmzuwgzjyjwzmo";
    const LINK: &str = "magnet:?xt=urn:btih:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\
                        &x.lanfirst=aedqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqpmrfzqdq";

    fn typos(text: &str, from: usize) -> impl Iterator<Item = String> {
        (from..text.len()).flat_map(move |at| {
            let other = if text.as_bytes()[at] == b'b' { "c" } else { "b" };
            [format!("{}{other}{}", &text[..at], &text[at + 1..]), format!("{}{}", &text[..at], &text[at + 1..])]
        })
    }

    #[test]
    fn the_formats_are_as_specified() {
        assert_eq!(Invite::new("office", [7; 32]).unwrap().to_string(), INVITE);
        assert_eq!(Link::new(Magnet::new(Id([0xaa; 20])), Some([7; 32])).to_string(), LINK);
    }

    #[test]
    fn pasted_forms_are_read_like_clean_ones() {
        let paste = |text: &str| format!(" “{}\r\n  {}”\n", text[..40].to_uppercase(), &text[40..]);
        assert_eq!(paste(INVITE).parse::<Invite>().unwrap().to_string(), INVITE);
        assert_eq!(paste(LINK).parse::<Link>().unwrap().to_string(), LINK);
    }

    #[test]
    fn every_wrong_or_missing_character_is_noticed() {
        assert!(typos(INVITE, 0).all(|typo| typo.parse::<Invite>().is_err()));
        let token = LINK.rfind('=').unwrap() + 1;
        assert!(typos(LINK, token).all(|typo| typo.parse::<Link>() == Err(Error::Mistyped)));
        assert_eq!(LINK.replacen("aaaa", "aaab", 1).parse::<Link>(), Err(Error::Mistyped));
    }

    #[test]
    fn a_named_groups_link_and_a_foreign_magnet_hold_no_secret() {
        let magnet = Magnet::new(Id([0xaa; 20]));
        for (text, is_from_lanfirst) in
            [(Link::new(magnet.clone(), None).to_string(), true), (magnet.to_string(), false)]
        {
            assert_eq!(text.parse(), Ok(Link { magnet: magnet.clone(), secret: None, is_from_lanfirst }));
        }
    }

    #[test]
    fn a_later_version_is_named() {
        let check = Id::derive(INVITE_LABEL, &[&[2]]);
        let token = BASE32_NOPAD_NOCASE.encode(&[&[2], &check.0[..CHECK]].concat());
        assert_eq!(format!("lanfirst-{token}").parse::<Invite>(), Err(Error::Version(2)));
    }

    #[test]
    fn names_are_checked() {
        for name in ["", " ", "a\u{1b}b", &"x".repeat(65)] {
            assert_eq!(Invite::new(name, [0; 32]), Err(Error::Name));
        }
    }
}
