//! Values as people type and paste them.

use std::net::{Ipv4Addr, SocketAddr};

use data_encoding::HEXLOWER_PERMISSIVE;
use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::text::unquote;
use lanfirst_core::{Id, Layout};
use lanfirst_host::{Algorithm, Digest, Error};

/// Takes the line that `sha256sum` prints and a `sha256:` digest as well.
pub fn sha256(text: &str) -> Result<[u8; 32], String> {
    let digest = unquote(text).split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    hex(digest.trim_start_matches("sha256:"))
}

/// Takes the line that `sha512sum` prints, and npm's `sha512-BASE64` as well.
pub fn sha512(text: &str) -> Result<Digest, String> {
    let digest = unquote(text).split_whitespace().next().unwrap_or_default();
    let bare = digest.split_at_checked(7).filter(|(label, _)| ["sha512:", "sha512-"].contains(&&*label.to_lowercase()));
    Digest::parse(Algorithm::Sha512, bare.map_or(digest, |(_, rest)| rest))
        .ok_or_else(|| "expected 128 hex digits".into())
}

/// A port alone is on this machine only.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = unquote(text).to_ascii_lowercase();
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    let address = text.parse().ok().or(port.ok().map(|port| (Ipv4Addr::LOCALHOST, port).into()));
    address.ok_or_else(|| "expected a port, or an IP address and a port, such as 127.0.0.1:3142".into())
}

pub fn limit(text: &str) -> Result<u64, String> {
    size(unquote(text)).ok_or_else(|| "expected a size, such as 500M or 20GB".into())
}

pub fn info_hash(text: &str) -> Result<Id, String> {
    hex(text).map(Id)
}

pub fn destination_hash(text: &str) -> Result<[u8; 32], String> {
    unquote(text).parse().map(|DestinationHash(hash)| hash).or_else(|_| hex(text))
}

pub fn rate(text: &str) -> Result<u64, String> {
    let rate = size(unquote(text).trim_end_matches("/s")).filter(|&rate| rate > 0);
    rate.ok_or_else(|| "expected bytes a second above zero, such as 500K or 10MB".into())
}

pub fn piece_size(text: &str) -> Result<u32, String> {
    let size = size(unquote(text)).and_then(|size| u32::try_from(size).ok());
    let size = size.filter(|size| (1..=Layout::MAX_PIECE_LENGTH).contains(size));
    size.ok_or_else(|| "expected a size up to 256M, such as 16K or 4M".into())
}

pub fn i2p_option(text: &str) -> Result<(String, String), String> {
    match unquote(text).split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.trim().into())),
        _ => Err("expected KEY=VALUE".into()),
    }
}

/// It is not left to the argument parser, whose message would show a token.
pub fn header(text: &str) -> Result<(String, String), Error> {
    let (name, value) = text.split_once(':').ok_or(Error::BadArgument("give each --header as 'Name: value'".into()))?;
    Ok((name.trim().into(), value.trim().into()))
}

/// K, M and G count in 1024s, as in curl, and so do KiB and its like. KB and its like count in 1000s.
fn size(text: &str) -> Option<u64> {
    let config = parse_size::Config::new();
    let config = if text.ends_with(['b', 'B']) { config.with_decimal() } else { config.with_binary() };
    config.parse_size(text).ok()
}

fn hex<const N: usize>(text: &str) -> Result<[u8; N], String> {
    let bytes = HEXLOWER_PERMISSIVE.decode(unquote(text).as_bytes()).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| format!("expected {} hex digits", 2 * N))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_take_both_kinds_of_suffix() {
        let parsed = ["500", "2k", "2 KiB/s", "2kB", "1.5M"].map(|text| rate(text).unwrap());
        assert_eq!(parsed, [500, 2048, 2048, 2000, 3 << 19]);
        assert!(["0", "", "fast", "-1", "99999999999999999999G"].iter().all(|text| rate(text).is_err()));
    }

    #[test]
    fn a_digest_is_read_as_it_is_pasted() {
        let digits = "aB".repeat(32);
        for text in [format!(" '{digits}'\n"), format!("{digits}  big.iso"), format!("SHA256:{digits}")] {
            assert_eq!(sha256(&text), Ok([0xab; 32]));
        }
        assert!(sha256(&digits[2..]).is_err());
    }
}
