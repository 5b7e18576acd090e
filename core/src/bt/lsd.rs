//! Local service discovery (BEP 14). Its datagrams show info hashes in clear.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::{fmt, str};

use crate::Id;

/// The IPv4 multicast group.
pub const GROUP_V4: Ipv4Addr = Ipv4Addr::new(239, 192, 152, 143);
/// The IPv6 multicast group.
pub const GROUP_V6: Ipv6Addr = Ipv6Addr::new(0xff15, 0, 0, 0, 0, 0, 0xefc0, 0x988f);
/// The UDP port of both groups.
pub const PORT: u16 = 6771;

/// BEP 14 asks for at most 1,400 bytes; this allows all that Ethernet carries.
const MAX_DATAGRAM: usize = 1500;

/// Writes the announcement, bound for `group`, that we serve `info_hash` on TCP port `port`.
///
/// `cookie` is written as eight lower-case hex digits; see [`Announce::has_cookie`].
pub fn write(out: &mut impl fmt::Write, mut group: SocketAddr, port: u16, info_hash: Id, cookie: u32) -> fmt::Result {
    if let SocketAddr::V6(group) = &mut group {
        // A scope means nothing to another machine.
        group.set_scope_id(0);
    }
    write!(
        out,
        "BT-SEARCH * HTTP/1.1\r\nHost: {group}\r\nPort: {port}\r\n\
         Infohash: {info_hash}\r\ncookie: {cookie:08x}\r\n\r\n\r\n"
    )
}

/// A received announcement. The peer's address is the datagram's source.
#[derive(Clone, Copy, Debug)]
pub struct Announce<'a> {
    /// The peer's TCP port, never zero.
    pub port: u16,
    /// What the sender recognises its own datagrams by.
    pub cookie: Option<&'a str>,
    headers: &'a [u8],
}

impl<'a> Announce<'a> {
    /// Reads a datagram, if it is an announcement with a port and at least one info hash.
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        if datagram.len() > MAX_DATAGRAM {
            return None;
        }
        let headers = datagram.strip_prefix(b"BT-SEARCH * HTTP/1.")?;
        let announce = Self {
            port: values(headers, "port").next()?.parse().ok()?,
            cookie: values(headers, "cookie").next(),
            headers,
        };
        (announce.port != 0 && announce.info_hashes().next().is_some()).then_some(announce)
    }

    /// The torrents that the peer takes part in.
    pub fn info_hashes(self) -> impl Iterator<Item = Id> + 'a {
        values(self.headers, "infohash").filter_map(|hash| hash.parse().ok())
    }

    /// Whether it was written with this cookie, and so is our own.
    pub fn has_cookie(self, cookie: u32) -> bool {
        self.cookie.is_some_and(|text| u32::from_str_radix(text, 16) == Ok(cookie))
    }
}

fn values<'a>(headers: &'a [u8], name: &'static str) -> impl Iterator<Item = &'a str> {
    headers.split(|&byte| byte == b'\n').filter_map(move |line| {
        let (key, value) = str::from_utf8(line).ok()?.split_once(':')?;
        key.eq_ignore_ascii_case(name).then(|| value.trim())
    })
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::String;

    use super::*;

    #[test]
    fn writes_the_specified_form_without_a_scope() {
        let mut text = String::new();
        let group = core::net::SocketAddrV6::new(GROUP_V6, PORT, 0, 3);
        write(&mut text, group.into(), 6881, Id([0xab; 20]), 0xc0de).unwrap();
        let expected = format!(
            "BT-SEARCH * HTTP/1.1\r\nHost: [ff15::efc0:988f]:6771\r\nPort: 6881\r\n\
             Infohash: {}\r\ncookie: 0000c0de\r\n\r\n\r\n",
            "ab".repeat(20)
        );
        assert_eq!(text, expected);
        let announce = Announce::parse(text.as_bytes()).unwrap();
        assert!(announce.has_cookie(0xc0de) && !announce.has_cookie(1));
    }

    #[test]
    fn reads_several_hashes_in_any_case_among_unknown_headers() {
        let (a, b) = ("AA".repeat(20), "bb".repeat(20));
        let text = format!("BT-SEARCH * HTTP/1.1\nX: y\nPORT:1\ninfohash: {a}\nInfohash: no\nInfohash: {b}\n\n");
        let announce = Announce::parse(text.as_bytes()).unwrap();
        assert_eq!((announce.port, announce.cookie), (1, None));
        assert!(announce.info_hashes().eq([Id([0xaa; 20]), Id([0xbb; 20])]));
    }

    #[test]
    fn refuses_what_names_no_peer() {
        let hash = "aa".repeat(20);
        for text in [
            format!("M-SEARCH * HTTP/1.1\r\nPort: 1\r\nInfohash: {hash}\r\n"),
            format!("BT-SEARCH * HTTP/1.1\r\nPort: 0\r\nInfohash: {hash}\r\n"),
            format!("BT-SEARCH * HTTP/1.1\r\nPort: 65536\r\nInfohash: {hash}\r\n"),
            format!("BT-SEARCH * HTTP/1.1\r\nPort: 1\r\nInfohash: {hash}0\r\n"),
            format!("BT-SEARCH * HTTP/1.1\r\nPort: 1\r\nInfohash: {hash:1500}\r\n"),
        ] {
            assert!(Announce::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
