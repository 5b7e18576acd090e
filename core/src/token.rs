//! The checked tokens inside invites and links, read without an allocator.

use data_encoding::BASE32_NOPAD_NOCASE;
use zeroize::Zeroizing;

use crate::Id;

pub(crate) const VERSION: u8 = 1;
pub(crate) const CHECK: usize = 4;
pub(crate) const LINK_KEY: &str = "x.lanfirst";
pub(crate) const LINK_LABEL: &str = "lanfirst link";

/// Why text is no usable token or link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The check fails, or a part is missing.
    #[error("it is mistyped or cut short")]
    Mistyped,
    /// The token has a version that is not known.
    #[error("it has format {0}, from a newer lanfirst")]
    Version(u8),
}

/// Reads a link just as `lanfirst share` prints it, and gives its info hash, and its one-off
/// group's secret if it has one. With an allocator, `invite::Link` reads any magnet URI.
///
/// ```
/// use lanfirst_core::member::{LinkError, read_link};
///
/// let link = "magnet:?xt=urn:btih:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa&dn=image&x.lanfirst=ahvvhjlz";
/// assert_eq!(read_link(link)?, (lanfirst_core::Id([0xaa; 20]), None));
/// assert_eq!(read_link(&link.replacen("aa", "ab", 1)), Err(LinkError::Mistyped));
/// # Ok::<(), LinkError>(())
/// ```
pub fn read_link(link: impl AsRef<[u8]>) -> Result<(Id, Option<[u8; 32]>), LinkError> {
    let parameters = link.as_ref().trim_ascii().split(|byte| b"?&".contains(byte));
    let hash = parameters.clone().find_map(|it| it.strip_prefix(b"xt=urn:btih:"));
    let token = parameters.clone().find_map(|it| it.strip_prefix(LINK_KEY.as_bytes())?.strip_prefix(b"="));
    let (info_hash, token) = hash.and_then(Id::from_hex).zip(token).ok_or(LinkError::Mistyped)?;
    // A later version's token may be longer than ours.
    let mut buffer = Zeroizing::new([0; 128]);
    Ok((info_hash, secret_of(decode(LINK_LABEL, &info_hash.0, token, &mut *buffer)?)?))
}

/// The body of a link's token is empty, or a secret.
pub(crate) fn secret_of(body: &[u8]) -> Result<Option<[u8; 32]>, LinkError> {
    if body.is_empty() { Ok(None) } else { body.try_into().map(Some).map_err(|_| LinkError::Mistyped) }
}

/// Checks a token, and gives its body, which lies in `buffer`.
pub(crate) fn decode<'a>(
    label: &str,
    context: &[u8],
    token: &[u8],
    buffer: &'a mut [u8],
) -> Result<&'a [u8], LinkError> {
    let length = BASE32_NOPAD_NOCASE.decode_len(token.len()).ok();
    let bytes = length.and_then(|length| buffer.get_mut(..length)).ok_or(LinkError::Mistyped)?;
    BASE32_NOPAD_NOCASE.decode_mut(token, bytes).map_err(|_| LinkError::Mistyped)?;
    let (checked, check) = bytes.split_last_chunk::<CHECK>().ok_or(LinkError::Mistyped)?;
    match checked {
        _ if !Id::derive(label, &[context, checked]).0.starts_with(check) => Err(LinkError::Mistyped),
        [VERSION, body @ ..] => Ok(body),
        [version, ..] => Err(LinkError::Version(*version)),
        [] => Err(LinkError::Mistyped),
    }
}
