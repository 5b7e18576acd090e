//! Canonical peer priority (BEP 40).

use core::net::{IpAddr, SocketAddr};

use crc::{CRC_32_ISCSI, Crc};

static CRC32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// The priority of a connection between two endpoints, which both compute alike. Higher wins.
///
/// BEP 40 is silent on mixed families; there the IPv4 address counts as IPv4-mapped IPv6.
pub fn priority(a: SocketAddr, b: SocketAddr) -> u32 {
    match (a.ip().to_canonical(), b.ip().to_canonical()) {
        (x, y) if x == y => checksum([a.port().to_be_bytes(), b.port().to_be_bytes()]),
        (IpAddr::V4(x), IpAddr::V4(y)) => checksum(masked([x.octets(), y.octets()], 2)),
        (x, y) => checksum(masked([v6_octets(x), v6_octets(y)], 6)),
    }
}

/// Keeps whole the first `least` bytes, or all up to the first that differs if that is more.
fn masked<const N: usize>(mut pair: [[u8; N]; 2], least: usize) -> [[u8; N]; 2] {
    let shared = (0..N).take_while(|&i| pair[0][i] == pair[1][i]).count();
    for address in &mut pair {
        for byte in address.iter_mut().skip(least.max(shared + 1)) {
            *byte &= 0x55;
        }
    }
    pair
}

fn checksum<const N: usize>([a, b]: [[u8; N]; 2]) -> u32 {
    CRC32C.checksum([a.min(b), a.max(b)].as_flattened())
}

fn v6_octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;

    fn both_ways(a: &str, b: &str) -> u32 {
        let (a, b) = (a.parse().unwrap(), b.parse().unwrap());
        assert_eq!(priority(a, b), priority(b, a));
        priority(a, b)
    }

    #[test]
    fn matches_the_published_examples() {
        assert_eq!(both_ways("123.213.32.10:1", "98.76.54.32:2"), 0xec2d7224);
        assert_eq!(both_ways("123.213.32.10:1", "123.213.32.234:2"), 0x99568189);
        assert_eq!(both_ways("[::ffff:123.213.32.10]:1", "98.76.54.32:2"), 0xec2d7224);
    }

    #[test]
    fn the_mask_follows_the_shared_prefix() {
        for (a, b, hashed) in [
            ("10.0.0.1:258", "10.0.0.1:3", "00030102"),
            ("10.0.255.255:1", "10.0.2.255:1", "0a0002550a00ff55"),
            (
                "[1:2:3:ffff::ff]:1",
                "[1:2:4:ffff::]:1",
                "0001000200035555000000000000005500010002000455550000000000000000",
            ),
            (
                "[1:2:3:ffff::]:1",
                "[1:2:3:aaff::]:1",
                "000100020003aa550000000000000000000100020003ff550000000000000000",
            ),
        ] {
            let mut bytes = [0; 32];
            let bytes = &mut bytes[..hashed.len() / 2];
            HEXLOWER.decode_mut(hashed.as_bytes(), bytes).unwrap();
            assert_eq!(both_ways(a, b), CRC32C.checksum(bytes), "{a} and {b}");
        }
    }
}
