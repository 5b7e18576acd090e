//! When a node's links go inside TLS. TLS itself is the driver's, so only the choices show here.

use std::net::SocketAddr;
use std::time::Duration;

use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE};
use lanfirst_core::link::{Ciphers, Connection, Hello, Identity};
use lanfirst_core::node::{Action, Config, ConnId, Interface, Limits, Listener, Node, Tls, Transmit};
use lanfirst_core::{GroupKeys, Instant};
use serde_json::{Value, json};

use super::{Answer, Input, bad, refuse};

const OWN: ([u8; 4], u16) = ([192, 0, 2, 1], 17500);
const SECRET: [u8; 32] = [0; 32];
/// How long the dials that follow a Seek are watched.
const WATCHED_MILLIS: u64 = 1000;

pub(super) fn opening(input: Input<'_>) -> Answer {
    let mut node = member(if input.get("tls")? { Tls::Auto } else { Tls::Never })?;
    let (now, mut bytes) = (Instant::ZERO, input.array::<2>("bytes")?);
    let conn = node.handle_accept(now, Listener::Link, OWN.into(), ([192, 0, 2, 9], 40000).into());
    let conn = conn.ok_or_else(|| refuse("not accepted"))?;
    if node.handle_first_byte(now, conn, bytes[0]) {
        return Ok(json!({"way": "tls"}));
    }
    node.handle_stream(now, conn, &mut bytes, |_, _| {});
    if std::iter::from_fn(|| node.poll_action()).any(|action| action == Action::Close { conn }) {
        return Err(refuse("closed"));
    }
    Ok(json!({"way": "plain"}))
}

pub(super) fn ways(input: Input<'_>) -> Answer {
    let mut node = member(Tls::Auto)?;
    let dials = input.list("seeks")?.zip(1..).map(|(seek, number)| answer(&mut node, seek, number));
    Ok(json!({"dials": dials.collect::<Answer<Vec<_>>>()?}))
}

fn member(tls: Tls) -> Answer<Node> {
    let mut config = Config::default();
    config.tls = tls;
    let mut node = Node::new(Instant::ZERO, Identity::new([1; 32]), config, [0; 32]);
    node.join(Instant::ZERO, GroupKeys::new(&SECRET)).map_err(refuse)?;
    node.set_interfaces(Instant::ZERO, &[Interface { index: 1, address: OWN.0.into() }]);
    Ok(node)
}

/// The dials that one Seek draws. All are closed afterwards, so that the next Seek finds no link.
fn answer(node: &mut Node, seek: Input<'_>, number: u64) -> Answer<Vec<Value>> {
    let (start, source) = (Instant::from_millis(seek.get("at")?), SocketAddr::new(seek.get("source")?, OWN.1));
    let announcement = Announcement { kind: Kind::Seek, message_id: number, nonce: number, port: OWN.1, round: 1 };
    node.handle_datagram(start, source, announcement.encode([&GroupKeys::new(&SECRET)], &mut [0; MAX_SIZE]));
    let (mut dials, mut conns) = (Vec::new(), Vec::new());
    for after in 0..WATCHED_MILLIS {
        let now = start + Duration::from_millis(after);
        node.handle_timeout(now);
        while let Some(action) = node.poll_action() {
            let (way, conn) = match action {
                Action::Dial { conn, .. } => ("plain", conn),
                Action::DialTls { conn, .. } => ("tls", conn),
                _ => continue,
            };
            dials.push(json!({"way": way, "after": after}));
            conns.push(conn);
            meet(node, now, conn, seek.text(way)?, number)?;
        }
    }
    conns.into_iter().for_each(|conn| node.handle_closed(start + Duration::from_millis(WATCHED_MILLIS), conn));
    Ok(dials)
}

fn meet(node: &mut Node, now: Instant, conn: ConnId, fate: &str, nonce: u64) -> Answer<()> {
    if fate != "unreachable" {
        node.handle_connected(now, conn, OWN.into());
    }
    let mut buffer = [0; Limits::SMALLEST.buffer_size()];
    let first = if let Some(Transmit::Bytes(length)) = node.poll_transmit(now, conn, &mut buffer) { length } else { 0 };
    let mut reply = match fate {
        "unreachable" | "cut" => {
            node.handle_closed(now, conn);
            return Ok(());
        }
        "silent" => return Ok(()),
        "garbled" => b"HTTP/1.1 403 Forbidden\r\n\r\n".to_vec(),
        "through" => {
            let (identity, hello) = (Identity::new([2; 32]), Hello::new(nonce, OWN.1));
            let mut far_end = Connection::responder(&identity, hello, [3; 32], Ciphers::PORTABLE);
            far_end.handle_bytes(&mut buffer[..first], [(0, &GroupKeys::new(&SECRET))]).map_err(refuse)?;
            far_end.poll_handshake().unwrap_or_default().to_vec()
        }
        _ => return Err(bad("seeks")),
    };
    node.handle_stream(now, conn, &mut reply, |_, _| {});
    Ok(())
}
