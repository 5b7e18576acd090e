//! Connecting through a SOCKS 5 proxy (RFC 1928), with a user and a password if it asks (RFC 1929).

use std::io;
use std::net::IpAddr;

use futures_lite::{AsyncReadExt, AsyncWriteExt};
use percent_encoding::percent_decode_str;
use url::Url;

use super::connection::Stream;
use super::error::malformed;

const VERSION: u8 = 5;
const NO_PASSWORD: u8 = 0;
const PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Has the proxy at the far end of `stream` connect to `host`, which is a name or an address.
pub(super) async fn connect(stream: &mut dyn Stream, proxy: &Url, host: &str, port: u16) -> io::Result<()> {
    let greeting =
        if proxy.username().is_empty() { &[VERSION, 1, NO_PASSWORD][..] } else { &[VERSION, 2, NO_PASSWORD, PASSWORD] };
    match exchange(stream, greeting).await? {
        [VERSION, NO_PASSWORD] => {}
        [VERSION, PASSWORD] => {
            let field = |text| counted(&percent_decode_str(text).collect::<Vec<_>>());
            let login = [vec![1], field(proxy.username())?, field(proxy.password().unwrap_or_default())?].concat();
            if !matches!(exchange(stream, &login).await?, [_, 0]) {
                return Err(malformed("a refusal of the SOCKS user or password"));
            }
        }
        [VERSION, _] => return Err(malformed("a demand for a SOCKS login, which the proxy's address must hold")),
        _ => return Err(malformed("an answer that is not SOCKS 5")),
    }
    let address = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => [&[IPV4][..], &address.octets()].concat(),
        Ok(IpAddr::V6(address)) => [&[IPV6][..], &address.octets()].concat(),
        Err(_) => [vec![NAME], counted(host.as_bytes())?].concat(),
    };
    // The fifth byte begins the proxy's own address, which is of no use but must be read.
    let rest = match exchange(stream, &[&[VERSION, CONNECT, 0][..], &address, &port.to_be_bytes()].concat()).await? {
        [VERSION, 0, _, IPV4, _] => 3,
        [VERSION, 0, _, IPV6, _] => 15,
        [VERSION, 0, _, NAME, length] => length.into(),
        [VERSION, code @ 1..=u8::MAX, ..] => {
            return Err(io::Error::other(format!("the SOCKS proxy cannot connect (code {code})")));
        }
        _ => return Err(malformed("an answer that is not SOCKS 5")),
    };
    stream.read_exact(&mut vec![0; rest + 2]).await
}

async fn exchange<const N: usize>(stream: &mut dyn Stream, request: &[u8]) -> io::Result<[u8; N]> {
    let mut answer = [0; N];
    stream.write_all(request).await?;
    stream.read_exact(&mut answer).await.map(|()| answer)
}

fn counted(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let length =
        u8::try_from(bytes.len()).map_err(|_| io::Error::other("SOCKS takes no name or password past 255 bytes"))?;
    Ok([&[length], bytes].concat())
}
