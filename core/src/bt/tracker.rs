//! HTTP trackers (BEP 3, 7, 21 and 23), over IP and over I2P.
//!
//! Over IP, fetch [`Announce::url`] with any HTTP client. Over I2P, open a stream to the host from
//! [`split_url`], send [`http_request`], and pass all that has arrived to [`http_body`].

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::str;
use core::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::Id;
use crate::bencode::{self, Value};
use crate::i2p::DestinationHash;

/// The most peers that are taken from one reply.
pub const MAX_PEERS: usize = 200;
/// The most bytes in a response: room for [`MAX_PEERS`] whole I2P destinations, twice over.
pub const MAX_RESPONSE: usize = 256 << 10;

const MAX_HEAD: usize = 16 << 10;
const MAX_NAME: usize = 253;
const MAX_REASON: usize = 200;
// No tracker may make us hammer it, or fall silent for good.
const MIN_INTERVAL_SECS: i64 = 30;
const MAX_INTERVAL_SECS: i64 = 2 * 3600;
const DEFAULT_INTERVAL_SECS: i64 = 1800;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// I2P clients send a destination's base64 as it is, padding included.
const ESCAPED_IN_DESTINATION: &AsciiSet = &ESCAPED.remove(b'=');

/// What we tell a tracker.
#[derive(Clone, Copy, Debug)]
pub struct Announce<'a> {
    /// The torrent.
    pub info_hash: Id,
    /// Our ID on the peer wire.
    pub peer_id: [u8; 20],
    /// Our TCP port. I2P trackers ignore it, but some insist that it is not zero.
    pub port: u16,
    /// Bytes sent since [`Event::Started`].
    pub uploaded: u64,
    /// Bytes received since [`Event::Started`].
    pub downloaded: u64,
    /// Bytes that we lack.
    pub left: u64,
    /// Why we announce now.
    pub event: Event,
    /// Our public destination in base64, for an I2P tracker.
    pub i2p_destination: Option<&'a str>,
}

/// The occasion of an [`Announce`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The interval has passed.
    #[default]
    None,
    /// We join the swarm.
    Started,
    /// The download has just finished.
    Completed,
    /// We leave the swarm.
    Stopped,
    /// We lack pieces but want none: a partial seed (BEP 21).
    Paused,
}

/// A tracker's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// When to announce again: from 30 s to 2 h.
    pub interval: Duration,
    /// Peers on IP. Empty for an I2P tracker.
    pub peers: Vec<SocketAddr>,
    /// Peers on IP that are given by host name, each with its port.
    pub named_peers: Vec<(String, u16)>,
    /// Peers on I2P. Empty for any other tracker.
    pub i2p_peers: Vec<DestinationHash>,
}

/// Why a tracker gave no peers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The tracker's own reason, shortened and without control characters.
    #[error("the tracker refused: {0}")]
    Failure(String),
    /// The response is longer than [`MAX_RESPONSE`], or its headers than 16 KiB.
    #[error("the tracker's response is too large")]
    TooLarge,
    /// The body is not bencode.
    #[error("the tracker's reply is malformed: {0}")]
    Bencode(bencode::Error),
    /// The body is bencode, but not a dictionary.
    #[error("the tracker's reply is not a dictionary")]
    NotDictionary,
    /// The response is not HTTP.
    #[error("the tracker's response is not HTTP")]
    NotHttp,
    /// The HTTP status is not 200.
    #[error("the tracker answered with HTTP status {0}")]
    Status(u16),
    /// The stream ended early.
    #[error("the tracker's response was cut short")]
    Truncated,
}

impl Announce<'_> {
    /// The URL to fetch. A query in `tracker`, such as a passkey, is kept.
    pub fn url(&self, tracker: &str) -> String {
        let base = without_fragment(tracker);
        let mut url = format!(
            "{base}{}info_hash={}&peer_id={}&port={}&uploaded={}&downloaded={}&left={}&compact=1",
            if base.contains('?') { '&' } else { '?' },
            percent_encode(&self.info_hash.0, ESCAPED),
            percent_encode(&self.peer_id, ESCAPED),
            self.port,
            self.uploaded,
            self.downloaded,
            self.left,
        );
        url += match self.event {
            Event::None => "",
            Event::Started => "&event=started",
            Event::Completed => "&event=completed",
            Event::Stopped => "&event=stopped",
            Event::Paused => "&event=paused",
        };
        if let Some(destination) = self.i2p_destination {
            let destination = percent_encode(destination.as_bytes(), ESCAPED_IN_DESTINATION);
            url += &format!("&ip={destination}.i2p");
        }
        url
    }
}

impl Reply {
    /// Reads a response's body. Only `i2p` tells a compact list of hashes from one of addresses.
    ///
    /// Peers that are malformed are skipped.
    pub fn parse(body: &[u8], i2p: bool) -> Result<Self, Error> {
        if body.len() > MAX_RESPONSE {
            return Err(Error::TooLarge);
        }
        let (reply, _) = Value::parse(body.trim_ascii_start()).map_err(Error::Bencode)?;
        if reply.entries().is_none() {
            return Err(Error::NotDictionary);
        }
        if let Some(reason) = reply.get("failure reason").and_then(Value::bytes) {
            let reason = String::from_utf8_lossy(reason);
            let printable = reason.chars().filter(|c| !c.is_control());
            return Err(Error::Failure(printable.take(MAX_REASON).collect()));
        }
        let seconds = |key| reply.get(key).and_then(Value::int);
        let interval = seconds("interval")
            .unwrap_or(DEFAULT_INTERVAL_SECS)
            .max(seconds("min interval").unwrap_or(0))
            .clamp(MIN_INTERVAL_SECS, MAX_INTERVAL_SECS);
        let (mut peers, mut named_peers, mut i2p_peers) = (Vec::new(), Vec::new(), Vec::new());
        if i2p {
            i2p_peers.extend(destinations(reply).take(MAX_PEERS));
        } else {
            peers.extend(addresses(reply).take(MAX_PEERS));
            named_peers.extend(names(reply).take(MAX_PEERS - peers.len()));
        }
        Ok(Self { interval: Duration::from_secs(interval.unsigned_abs()), peers, named_peers, i2p_peers })
    }
}

/// Splits an `http://` URL into its host, without the port, and its path and query.
///
/// It gives `None` for other schemes, for credentials, and for anything but printable ASCII.
pub fn split_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = without_fragment(url).split_once("://")?;
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host = authority.split(':').next()?;
    let usable = scheme.eq_ignore_ascii_case("http")
        && rest.bytes().all(|byte| byte.is_ascii_graphic())
        && !authority.contains(['@', '['])
        && !host.is_empty();
    usable.then_some((host, if target.is_empty() { "/" } else { target }))
}

/// The request for `url`, if [`split_url`] accepts it. It is HTTP/1.0, which rules out chunking.
pub fn http_request(url: &str) -> Option<String> {
    let (host, target) = split_url(url)?;
    let root = if target.starts_with('/') { "" } else { "/" };
    Some(format!("GET {root}{target} HTTP/1.0\r\nHost: {host}\r\nConnection: close\r\n\r\n"))
}

/// The body of a response that is still arriving, once its `Content-Length` is met.
pub fn http_body(response: &[u8]) -> Result<Option<&[u8]>, Error> {
    Ok(split_response(response)?.and_then(|(length, body)| body.get(..length?)))
}

/// The body of a response whose stream has ended. It needs no `Content-Length`.
pub fn http_body_at_end(response: &[u8]) -> Result<&[u8], Error> {
    split_response(response)?
        .and_then(|(length, body)| body.get(..length.unwrap_or(body.len())))
        .ok_or(Error::Truncated)
}

/// The declared length, and as much of the body as has arrived.
type PartialBody<'a> = (Option<usize>, &'a [u8]);

fn split_response(response: &[u8]) -> Result<Option<PartialBody<'_>>, Error> {
    if response.len() > MAX_RESPONSE {
        return Err(Error::TooLarge);
    }
    let (mut head, mut length) = (0, None);
    for line in response.split_inclusive(|&byte| byte == b'\n') {
        let is_first = head == 0;
        head += line.len();
        if head > MAX_HEAD {
            return Err(Error::TooLarge);
        }
        if !line.ends_with(b"\n") {
            break;
        }
        if is_first {
            match status(line).ok_or(Error::NotHttp)? {
                200 => {}
                status => return Err(Error::Status(status)),
            }
        } else if line.trim_ascii().is_empty() {
            return Ok(Some((length, &response[head..])));
        } else if let Some((name, value)) = str::from_utf8(line).unwrap_or("").split_once(':')
            && name.eq_ignore_ascii_case("content-length")
        {
            length = Some(value.trim().parse().map_err(|_| Error::NotHttp)?);
            if length > Some(MAX_RESPONSE) {
                return Err(Error::TooLarge);
            }
        }
    }
    Ok(None)
}

fn status(line: &[u8]) -> Option<u16> {
    let code = line.strip_prefix(b"HTTP/1.")?.get(2..5)?;
    str::from_utf8(code).ok()?.parse().ok()
}

fn without_fragment(url: &str) -> &str {
    url.split_once('#').map_or(url, |(base, _)| base).trim()
}

fn addresses(reply: Value<'_>) -> impl Iterator<Item = SocketAddr> {
    let v4 = compact(reply, "peers")
        .map(|&[ip @ .., high, low]: &[u8; 6]| SocketAddr::new(ip.into(), u16::from_be_bytes([high, low])));
    let v6 = compact(reply, "peers6")
        .map(|&[ip @ .., high, low]: &[u8; 18]| SocketAddr::new(ip.into(), u16::from_be_bytes([high, low])));
    let listed = listed(reply).filter_map(|peer| {
        let ip: IpAddr = peer.get("ip")?.text()?.parse().ok()?;
        Some(SocketAddr::new(ip, peer.get("port")?.int()?.try_into().ok()?))
    });
    v4.chain(listed)
        .chain(v6)
        .filter(|peer| peer.port() != 0 && !peer.ip().is_unspecified() && !peer.ip().is_multicast())
}

/// A name on I2P or Tor must never reach a name server.
fn names(reply: Value<'_>) -> impl Iterator<Item = (String, u16)> {
    listed(reply).filter_map(|peer| {
        let name = peer.get("ip")?.text().filter(|name| name.len() <= MAX_NAME)?.to_ascii_lowercase();
        let port = peer.get("port")?.int()?.try_into().ok().filter(|port| *port != 0)?;
        let top = name.trim_end_matches('.').rsplit('.').next()?;
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let is_name = top.starts_with(|c: char| c.is_ascii_alphabetic()) && !["i2p", "onion"].contains(&top);
        (is_plain && is_name).then_some((name, port))
    })
}

fn destinations(reply: Value<'_>) -> impl Iterator<Item = DestinationHash> {
    let listed = listed(reply).filter_map(|peer| {
        let name = peer.get("ip")?.text()?;
        name.parse().or_else(|_| DestinationHash::of_base64(name)).ok()
    });
    compact(reply, "peers").copied().map(DestinationHash).chain(listed)
}

fn compact<'a, const N: usize>(reply: Value<'a>, key: &str) -> core::slice::Iter<'a, [u8; N]> {
    let bytes = reply.get(key).and_then(Value::bytes).unwrap_or_default();
    bytes.as_chunks().0.iter()
}

fn listed(reply: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    reply.get("peers").and_then(Value::list).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use super::*;

    fn reply(peers: &[u8], i2p: bool) -> Reply {
        Reply::parse(&[b"d5:peers", peers, b"e"].concat(), i2p).unwrap()
    }

    #[test]
    fn the_url_escapes_bytes_and_keeps_a_passkey() {
        let announce = Announce {
            info_hash: Id(*b"\x00\xff &=+%~aaaaaaaaaaaa"),
            peer_id: *b"-LF0100-bbbbbbbbbbbb",
            port: 6881,
            uploaded: 1,
            downloaded: 2,
            left: 3,
            event: Event::Paused,
            i2p_destination: Some("A-~A=="),
        };
        assert_eq!(
            announce.url(" http://t.i2p/a?key=k#top\n"),
            "http://t.i2p/a?key=k&info_hash=%00%FF%20%26%3D%2B%25~aaaaaaaaaaaa\
             &peer_id=-LF0100-bbbbbbbbbbbb&port=6881&uploaded=1&downloaded=2&left=3\
             &compact=1&event=paused&ip=A-~A==.i2p"
        );
    }

    #[test]
    fn reads_every_form_of_ip_peer() {
        let peers = |bytes: &[u8]| format!("{:?}", reply(bytes, false).peers);
        assert_eq!(peers(b"13:\x0a\0\0\x01\x1a\xe1\x0a\0\0\x02\0\0x"), "[10.0.0.1:6881]");
        assert_eq!(peers(b"0:6:peers618:\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\x02"), "[[::1]:2]");
        assert_eq!(peers(b"ld2:ip4:host4:porti1eed2:ip3:::14:porti9eee"), "[[::1]:9]");
        let flood = [&b"6000:"[..], &[1; 6000]].concat();
        assert_eq!(reply(&flood, false).peers.len(), MAX_PEERS);
    }

    #[test]
    fn an_i2p_tracker_yields_no_ip_peer() {
        let compact = reply(&[&b"32:"[..], &[7; 32]].concat(), true);
        assert_eq!(compact.i2p_peers, [DestinationHash([7; 32])]);
        assert!(compact.peers.is_empty());

        let hash = DestinationHash::of_destination(&[0; 387]);
        let names = ["A".repeat(516) + ".i2p", hash.to_string(), "10.0.0.1".into()];
        let peers = names.map(|name| format!("d2:ip{}:{name}4:porti1ee", name.len()));
        let listed = reply(format!("l{}e", peers.concat()).as_bytes(), true);
        assert_eq!(listed.i2p_peers, [hash, hash]);
        assert!(listed.peers.is_empty());
    }

    #[test]
    fn the_interval_is_clamped() {
        for (body, seconds) in [
            ("de", 1800),
            ("d8:intervali-5ee", 30),
            ("d8:intervali60e12:min intervali90ee", 90),
            ("d8:intervali99999999ee", 7200),
        ] {
            let reply = Reply::parse(body.as_bytes(), false).unwrap();
            assert_eq!(reply.interval.as_secs(), seconds);
        }
    }

    #[test]
    fn a_failure_cannot_drive_the_terminal() {
        let failure = Reply::parse(b"d14:failure reason6:no\x1b[2Je", false);
        assert_eq!(failure, Err(Error::Failure("no[2J".into())));
        assert_eq!(Reply::parse(b"le", false), Err(Error::NotDictionary));
    }

    #[test]
    fn requests_are_made_for_plain_urls_only() {
        assert_eq!(split_url("HTTP://t.i2p:80/a?b#c"), Some(("t.i2p", "/a?b")));
        assert_eq!(
            http_request("http://t.i2p?b").unwrap(),
            "GET /?b HTTP/1.0\r\nHost: t.i2p\r\nConnection: close\r\n\r\n"
        );
        for url in ["udp://t/", "http:///a", "http://u@t/", "http://t/a\r\nX: y"] {
            assert_eq!(http_request(url), None, "{url}");
        }
    }

    #[test]
    fn a_body_ends_at_its_length_or_with_the_stream() {
        let response = b"HTTP/1.1 200 OK\r\ncontent-LENGTH: 2\r\n\r\nde";
        for cut in 0..response.len() {
            assert_eq!(http_body(&response[..cut]), Ok(None));
            assert_eq!(http_body_at_end(&response[..cut]), Err(Error::Truncated));
        }
        assert_eq!(http_body(response), Ok(Some(&b"de"[..])));
        assert_eq!(http_body(b"HTTP/1.0 200\n\nde"), Ok(None));
        assert_eq!(http_body_at_end(b"HTTP/1.0 200\n\nde"), Ok(&b"de"[..]));
        assert_eq!(http_body(b"HTTP/1.0 404 No\r\n"), Err(Error::Status(404)));
        assert_eq!(http_body(b"SSH-2.0\r\n"), Err(Error::NotHttp));
        assert_eq!(http_body(&[b'x'; MAX_HEAD + 1]), Err(Error::TooLarge));
    }
}
